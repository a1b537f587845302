"""/livez, /readyz and /metrics."""

import asyncio

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from semel.kafka.app import App
from semel.web.census import Census
from semel.web.health import Health
from semel.web.metrics import Metrics


class Monitor:
    def __init__(self, app: App, patience: float) -> None:
        self._app = app
        self._health = Health(app, patience)
        self._census = Census()
        self._registry = CollectorRegistry()
        self._registry.register(Metrics(app, self._health, self._census))
        ProcessCollector(registry=self._registry)
        self.routes = [web.get("/livez", self._live), web.get("/readyz", self._ready), web.get("/metrics", self._show)]

    async def watch(self) -> None:
        """Keep the answers fresh, once the engine has started. None of them waits for Kafka or for a disk."""
        worker = self._app.engine.worker
        assert worker is not None
        async with asyncio.TaskGroup() as group:
            group.create_task(self._health.watch(worker))
            group.create_task(self._census.keep(worker))

    async def _live(self, _: web.Request) -> web.Response:
        return _verdict("\n".join(self._health.stuck))

    async def _ready(self, _: web.Request) -> web.Response:
        return _verdict(self._health.unready)

    async def _show(self, _: web.Request) -> web.Response:
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=generate_latest(self._registry), headers=headers)


def _verdict(objection: str | None) -> web.Response:
    return web.Response(status=503 if objection else 200, text=f"{objection or 'ok'}\n")
