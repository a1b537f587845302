"""The test kit's schema registry over HTTP, for semel and for Confluent's own clients."""

from aiohttp import web

from semel.testing.registry import MemoryRegistry
from tests.support.receiver import Receiver


class RegistryServer(Receiver):
    """`with RegistryServer() as registry:` serves `registry.url`. A test may replace `respond`, and call `answer`."""

    def __init__(self):
        super().__init__()
        self.memory = MemoryRegistry()
        self.respond = self.answer

    async def answer(self, request):
        status, body = self.memory.request(request.method, request.path, request.json if request.body else None)
        return web.json_response(body, status=status, content_type="application/vnd.schemaregistry.v1+json")
