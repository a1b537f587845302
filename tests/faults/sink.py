"""An HTTP service that misbehaves on request, and tells calls from effects."""

import asyncio
from collections import defaultdict

from aiohttp import web

from tests.support.receiver import Receiver


class Sink(Receiver):
    """Paths are `/pipeline/id`. As a payment service does, it applies each `Idempotency-Key` only once.

    `script[path]` lists what the next calls meet: a status, or an async function of the request. After those, a
    call succeeds. A call to a path in `slow` has its effect, and is answered once the path has been removed.
    """

    def __init__(self):
        super().__init__()
        self.respond = self._respond
        self.script = defaultdict(list)
        self.slow = set()
        self.applied = []
        self._keys = set()

    def apply(self, request):
        key = request.headers.get("Idempotency-Key")
        if key is None or key not in self._keys:
            self._keys.add(key)
            self.applied.append(request)

    async def hang(self, request):
        """No effect and no answer."""
        await asyncio.Future()

    async def apply_and_hang(self, request):
        self.apply(request)
        await asyncio.Future()

    async def apply_and_drop(self, request):
        self.apply(request)
        return request.drop()

    async def _respond(self, request):
        if script := self.script[request.path]:
            answer = script.pop(0)
            return web.Response(status=answer) if isinstance(answer, int) else await answer(request)
        self.apply(request)
        while request.path in self.slow:
            await asyncio.sleep(0.02)
        return web.Response()


def answer(status, headers):
    async def respond(request):
        return web.Response(status=status, headers=headers)

    return respond
