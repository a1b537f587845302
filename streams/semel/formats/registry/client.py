"""Send one request to the registry, with its login. It blocks, so a worker calls it on a thread."""

import asyncio
import errno
import math
import os
import re
import ssl
import time
from base64 import b64encode
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import aiohttp
from yarl import URL

from semel.clients.oauth import TokenRequest
from semel.core.durations import Duration, seconds
from semel.core.errors import ConfigError, Invalid, within
from semel.core.http import CLIENT, destination
from semel.core.json import dumps, loads
from semel.core.options import checked
from semel.core.secrets import secret
from semel.core.settings import MIB
from semel.core.signals import Unavailable
from semel.formats.registry.registry import Reply

_TYPE = "application/vnd.schemaregistry.v1+json"
_LONGEST_REPLY = 16 * MIB
_HEADER = re.compile("[ -~]+")
_NOT_HTTP = (aiohttp.ServerDisconnectedError, aiohttp.ClientResponseError, ConnectionResetError)
_NO_TLS = "If the port has no TLS, write http:// in the URL. If it asks for a client certificate, check cert_file."
_OTHER_PORT = "Check that the port is not Kafka's (a registry's is often 8081), and whether it takes http or https."


class Client:
    """Its arguments are the app's `registry` table. Whatever keeps an answer from coming raises `Unavailable`."""

    @checked
    def __init__(
        self,
        *,
        url: str,
        auth: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: Duration = "10s",
        ca_file: str | Path | None = None,
        cert_file: str | Path | None = None,
        key_file: str | Path | None = None,
    ) -> None:
        address = _url(url, "url")
        self._url = address.with_user(None)
        self._timeout = seconds(timeout, "timeout")
        self._headers = {"Accept": f"{_TYPE}, application/json", "Content-Type": _TYPE, **(headers or {})}
        for name, value in (headers or {}).items():
            if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and _HEADER.fullmatch(secret(value))):
                raise ConfigError(f'headers: "{name}" cannot be sent. Use one line of ASCII text.')
        if address.user is not None:
            if auth is not None:
                raise ConfigError("auth: the URL has a user name and password too. Keep one of the two.")
            auth = {"type": "basic", "username": address.user, "password": address.password or ""}
        self._login = None if auth is None else _Login(auth)
        if key_file and not cert_file:
            raise ConfigError("key_file needs cert_file. Set that too.")
        self._tls = _tls(ca_file, cert_file, key_file) if ca_file or cert_file else True
        self.name = f"the schema registry at {address.host_port_subcomponent}"

    def request(self, method: str, path: str, body: Any = None) -> Reply:
        """`path` is percent-encoded."""
        call = self._request(method, URL(f"{str(self._url).rstrip('/')}{path}", encoded=True), body)
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return asyncio.run(call)
        with ThreadPoolExecutor(1) as aside:
            return aside.submit(asyncio.run, call).result()

    async def _request(self, method: str, url: URL, body: Any) -> Reply:
        login, data = self._login, None if body is None else dumps(body)
        for last in (not (login and login.grant), True):
            if login and login.grant and time.monotonic() >= login.expires:
                await self._renew(login, *login.grant)
            headers = self._headers | ({"Authorization": login.header} if login else {})
            status, content = await self._send(self.name, method, url, headers, data)
            if status != 401 or last or not login:
                break
            login.expires = -math.inf
        if status in (401, 403):
            fix = "Check registry.auth, and that user's rights." if login else "Set registry.auth."
            raise Unavailable(f"{self.name} refused the login with {status}. {fix}")
        with suppress(Invalid):
            return Reply(status, loads(content))
        return Reply(status, None)

    async def _renew(self, login: "_Login", url: URL, request: TokenRequest) -> None:
        name, asked = f"the registry's token_url at {url.host_port_subcomponent}", time.monotonic()
        status, content = await self._send(name, "POST", url, request.headers, request.body)
        if status != 200 or not (grant := request.granted(content)):
            raise Unavailable(f"{name} answered {status} with no usable access_token. Check registry.auth.")
        token, lifetime = grant
        login.header, login.expires = f"Bearer {token}", math.inf if lifetime is None else asked + lifetime * 0.9

    async def _send(
        self, name: str, method: str, url: URL, headers: Mapping[str, str], data: bytes | None
    ) -> tuple[int, bytes]:
        headers = {"User-Agent": "semel", "Accept-Encoding": "identity", **headers}
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(self._timeout), **CLIENT) as session,
                session.request(method, url, headers=headers, data=data, ssl=self._tls, allow_redirects=False) as reply,
            ):
                if 300 <= reply.status < 400:
                    place = destination(url, reply.headers.get("Location", ""))
                    raise Unavailable(f"{name} answered {reply.status} with a redirect to {place}. Check its URL.")
                content = bytearray()
                async for chunk in reply.content.iter_any():
                    content += chunk
                    if len(content) > _LONGEST_REPLY:
                        raise Unavailable(f"{name} answered with more than 16 MiB, which is the limit.")
                return reply.status, bytes(content)
        except TimeoutError:
            raise Unavailable(f"{name} did not answer within {self._timeout:g} s") from None
        except aiohttp.ClientSSLError as error:
            fix = "Check ca_file." if isinstance(error, ssl.CertificateError) else _NO_TLS
            raise Unavailable(f"{name} cannot be reached: TLS failed ({error.os_error}). {fix}") from None
        except aiohttp.ClientConnectorDNSError:
            raise Unavailable(f"{name} cannot be reached: the host's name was not found") from None
        except (aiohttp.ClientError, OSError) as error:  # their own messages quote the URL
            number = getattr(error, "errno", None)
            cause = os.strerror(number) if number else type(error).__name__
            if number == errno.ECONNRESET or isinstance(getattr(error, "os_error", error), _NOT_HTTP):
                cause = f"it took the connection and gave no HTTP answer. {_OTHER_PORT}"
            raise Unavailable(f"{name} cannot be reached: {cause}") from None


class _Login:
    """The `auth` table. There is one method for each `type`, whose arguments are the other options."""

    header = ""
    grant: tuple[URL, TokenRequest] | None = None
    expires = -math.inf

    def __init__(self, options: Mapping[str, Any]) -> None:
        rest = dict(options)
        with within("auth"):
            if (kind := rest.pop("type", None)) not in ("bearer", "basic", "oauth2"):
                raise ConfigError('type should be "bearer", "basic" or "oauth2".')
            getattr(self, kind)(**rest)

    @checked
    def bearer(self, *, token: str) -> None:
        if not _HEADER.fullmatch(token := token.strip()):
            raise ConfigError("token: it should be one line of ASCII text, and not empty.")
        self.header = f"Bearer {secret(token)}"

    @checked
    def basic(self, *, username: str, password: str = "") -> None:
        if ":" in username:
            raise ConfigError('a user name cannot hold a ":". Give the password separately.')
        self.header = f"Basic {secret(b64encode(f'{username}:{secret(password)}'.encode()).decode())}"

    @checked
    def oauth2(self, *, token_url: str, **client: Any) -> None:
        self.grant = _url(token_url, "token_url"), TokenRequest(**client)


def _url(text: str, option: str) -> URL:
    with suppress(ValueError):
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host and "," not in url.host and (option != "url" or not url.query):
            return url
    raise ConfigError(f"{option}: it should be one address, such as https://registry.example.com.")


def _tls(ca_file: str | Path | None, cert_file: str | Path | None, key_file: str | Path | None) -> ssl.SSLContext:
    context, option = ssl.create_default_context(), "ca_file"
    try:
        if ca_file:
            context.load_verify_locations(ca_file)
        option = "cert_file or key_file"
        if cert_file:
            context.load_cert_chain(cert_file, key_file, password="")
    except OSError as error:
        cause = "it is not PEM, or has a password" if isinstance(error, ssl.SSLError) else error.strerror
        raise ConfigError(f"{option}: it cannot be read: {cause}. Check the file.") from None
    return context
