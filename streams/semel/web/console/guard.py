"""Who may reach the console: the checks on every request, and the headers on every response."""

import hmac
import ipaddress
import secrets
from collections.abc import Collection

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from semel.core.errors import ConfigError
from semel.core.secrets import secret

_SHORTEST_TOKEN = 16
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """`host` is the address that the console listens on, and `names` are others that it is reached by."""

    def __init__(self, host: str = "127.0.0.1", token: str | None = None, names: Collection[str] = ()) -> None:
        self._local = _is_loopback(host)
        if token is None and (names or not self._local):
            raise ConfigError(
                "other machines could reach this console, so it needs a token. Set SEMEL_CONSOLE_TOKEN or give --token."
            )
        if token is not None and not (len(token) >= _SHORTEST_TOKEN and all("!" <= each <= "~" for each in token)):
            raise ConfigError(f"--token: use {_SHORTEST_TOKEN} or more ASCII letters, digits and signs, and no spaces.")
        self._token = token and secret(token)
        self._names = {name.lower() for name in (host, *names)}
        # Browsers send a cookie to every port of a host, so it must not be the token itself.
        self._cookie, self._session = f"semel-{secrets.token_hex(4)}", secrets.token_urlsafe(32)

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "")
        if not self._is_ours(host):
            return refusal(421, "the console is not known by this name. If it should be, start it with --allow-host.")
        if not request.path.startswith("/api/"):  # the pages themselves hold no data
            return await handler(request)
        foreign = request.headers.get("Origin") not in (None, f"http://{host}", f"https://{host}")
        if foreign or request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
            return refusal(403, "the request came from another site. Use the console's own pages.")
        if request.method == "POST" and request.content_type != "application/json":  # which no form can send
            return refusal(415, "send JSON, with Content-Type: application/json.")
        if self._token and not (
            _same(request.headers.get("Authorization", ""), f"Bearer {self._token}")
            or _same(request.cookies.get(self._cookie, ""), self._session)
        ):
            return refusal(401, "the token is missing or wrong. Give the one that the console was started with.")
        return await handler(request)

    async def sign_in(self, request: web.Request) -> web.Response:
        """Trade the token, which `check` has seen, for a cookie that lasts as long as this process."""
        response, secure = web.json_response({}), request.headers.get("Origin", "").startswith("https:")
        response.set_cookie(self._cookie, self._session, httponly=True, samesite="Strict", secure=secure)
        return response

    def _is_ours(self, header: str) -> bool:
        """A foreign name may have been pointed at this address by its owner. A bare address cannot have been."""
        try:
            url = URL(f"http://{header}")
            name = url.host if url.user is None else None
        except ValueError:
            return False
        if not name:
            return False
        return name in self._names or _is_loopback(name) or (not self._local and _address(name) is not None)


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def refusal(status: int, error: str) -> web.Response:
    return web.json_response({"error": error}, status=status)


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="backslashreplace"), expected.encode())


def _is_loopback(host: str) -> bool:
    address = _address(host)
    return host == "localhost" if address is None else address.is_loopback


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
