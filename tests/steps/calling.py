"""Call a step as the engine would, with no engine."""

import asyncio
import subprocess
import uuid
from contextlib import asynccontextmanager
from types import SimpleNamespace

from aiohttp import web

from semel import Reject, Retry, Unavailable
from semel.steps import Context

#: The timeout of a call that hangs. A step gives a third of it to connecting, which has to succeed on a busy machine.
HANG = 6


def event(value=None, key="e1", **more):
    fields = {
        "value": {"id": 1} if value is None else value,
        "key": (key,),
        "lane": (key,),
        "headers": {},
        "results": {},
        "idempotency_key": str(uuid.uuid5(uuid.NAMESPACE_OID, key)),
    }
    return SimpleNamespace(**fields | more)


@asynccontextmanager
async def opened(step, timeout=10, concurrency=8):
    """Yields a function that runs the step on an event, and cancels it at the timeout."""
    await step.open(Context("app", "pipeline", "step", concurrency, timeout, None))
    try:
        yield lambda given=None: asyncio.wait_for(step.run(given or event()), timeout)
    finally:
        await step.close()


async def call(step, value=None, timeout=10):
    async with opened(step, timeout) as run:
        return await run(event(value))


async def ending(running):
    """How a call ended, as the engine reads it."""
    try:
        await running
    except (Retry, Unavailable, Reject) as signal:
        return type(signal).__name__.lower()
    except Exception as error:
        # A mistake in the step would pass for an unknown outcome.
        assert type(error).__name__ in ("Unknown", "ConnectionError", "TimeoutError"), repr(error)
        return "unknown"
    return "done"


def answer(receiver, status=200, **reply):
    async def respond(request):
        return web.Response(status=status, **reply)

    receiver.respond = respond


def certificate(directory):
    """A self-signed certificate for 127.0.0.1, and its key."""
    paths = directory / "certificate.pem", directory / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", paths[0], "-keyout", paths[1]]
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    return paths
