"""A payment service that honours `Idempotency-Key`, and counts what it is asked to do."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from semel.broker.ports import HOST


class Payments:
    """From charge number `stall_at` until `resume` is set, it charges but does not answer."""

    def __init__(self, stall_at: int) -> None:
        self._stall_at = stall_at
        self._keys: set[str] = set()
        #: By order.
        self.charges: Counter[str] = Counter()
        #: Requests with a key that it knew, which charged nothing.
        self.replays = 0
        self.stalled = asyncio.Event()
        self.resume = asyncio.Event()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        """Gives its URL."""
        app = web.Application()
        app.router.add_post("/charges", self._charge)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, HOST, 0).start()
            yield f"http://{HOST}:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()

    async def _charge(self, request: web.Request) -> web.Response:
        order, key = (await request.json())["id"], request.headers["Idempotency-Key"]
        if key in self._keys:
            self.replays += 1
        else:
            self._keys.add(key)
            self.charges[order] += 1
        if len(self._keys) >= self._stall_at:
            self.stalled.set()
            await self.resume.wait()
        return web.json_response({"charged": order})
