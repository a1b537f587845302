"""Put the console's pages, API and guard on a port."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from semel.core import http
from semel.core.errors import ConfigError, Invalid, SemelError
from semel.core.secrets import scrub
from semel.log import LogError
from semel.web.console.api import Api
from semel.web.console.bodies import LARGEST_BODY
from semel.web.console.guard import Guard, add_headers, refusal

# Named here, because some systems' own tables call a script plain text, which a browser will not run.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@asynccontextmanager
async def serving(api: Api, guard: Guard, host: str, port: int) -> AsyncIterator[str]:
    """Yields the console's URL."""
    app = web.Application(middlewares=[guard.check, _errors], client_max_size=LARGEST_BODY)
    app.add_routes([*api.routes(), web.post("/api/sign-in", guard.sign_in)])
    app.add_routes(_page(file) for file in Path(__file__).with_name("static").iterdir() if file.suffix in _TYPES)
    app.on_response_prepare.append(add_headers)
    app.on_startup.append(api.start)
    app.on_cleanup.append(api.close)
    # No access log, because a search has its key in the URL.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, **http.SERVER)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise SemelError(f"cannot listen on {host}:{port}: {error.strerror}. Try another --port.") from None
        yield str(URL.build(scheme="http", host=host, port=runner.addresses[0][1]))
    finally:
        await runner.cleanup()


def _page(file: Path) -> web.RouteDef:
    content = file.read_bytes()

    async def send(_: web.Request) -> web.Response:
        return web.Response(body=content, content_type=_TYPES[file.suffix], charset="utf-8")

    return web.get("/" if file.name == "index.html" else f"/{file.name}", send)


@web.middleware
async def _errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except http.TooLarge as error:
        return refusal(413, str(error))
    except SemelError as error:
        status = 503 if isinstance(error, LogError) else 400 if isinstance(error, ConfigError | Invalid) else 409
        return refusal(status, scrub(str(error)))
