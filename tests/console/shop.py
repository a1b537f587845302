"""A shop on the engine in memory, and a console on its log."""

import asyncio
import json
import threading
import time
import urllib.error
import urllib.request
import weakref
from concurrent.futures import Future
from contextlib import contextmanager
from unittest import mock

import semel
from semel.log import LATEST
from semel.testing import Simulation
from semel.web.console.api import Api
from semel.web.console.guard import Guard
from semel.web.console.server import serving

TOKEN = "correct-horse-battery"
ENDINGS = {
    "reject": lambda: semel.Reject("HTTP 402: the card was declined"),
    "hold": lambda: semel.Hold("the total is above the limit for a new customer"),
    "lose": lambda: ConnectionError("the connection closed before the reply"),
}


class Shop(Simulation):
    """An event names the ending of a step, such as `{"charge": "reject"}`. It ends so until the shop is `mended`."""

    def __init__(self, ago=0, **options):
        """`options` are those of the pipeline "orders". Its clock starts `ago` seconds behind the console's."""
        self.effects, self.mended, self.away = [], False, None
        with mock.patch("time.time", return_value=time.time() - ago):
            super().__init__(self.app(**options))

    def app(self, **options):
        app = semel.App("shop", broker="127.0.0.1:1", partitions=2)
        orders = app.pipeline("orders", topic="orders", remember="30d", start="earliest", **{"key": "id"} | options)
        orders.idempotent("save")(self._step("save"))
        orders.keyed("charge", window="1d")(self._step("charge"))
        orders.unsafe_to_repeat("receipt", tags=["email"])(self._step("receipt"))
        leads = app.pipeline("leads", topic="signups", key="id", remember="30d", start="earliest")
        leads.idempotent("crm")(self._step("crm"))
        leads.unsafe_to_repeat("welcome", tags=["email"])(self._step("welcome"))
        return app

    @property
    def log(self):
        return self._world.log

    def order(self, *ids, **endings):
        self.send(*({"id": id} | endings for id in ids), pipeline="orders")
        self.run()

    def lose(self, topic):
        """As its retention would."""
        ends = self._world.wait(self.log.offsets(self.log.records(topic), LATEST))
        self._world.wait(self.log.purge(ends))

    def had(self, step):
        return sorted(id for name, id in self.effects if name == step)

    @contextmanager
    def console(self, guard=None):
        """Served on loopback from a thread. The worker stands still until the test runs it."""
        started = Future()

        async def is_running():
            if self.away:
                raise self.away
            return True

        async def serve():
            api, stop = Api(self.log, self._settings, self._pipelines, is_running, wait=0), asyncio.Event()
            async with serving(api, guard or Guard(), "127.0.0.1", 0) as url:
                started.set_result((url, asyncio.get_running_loop(), stop))
                await stop.wait()

        thread = threading.Thread(target=asyncio.run, args=[serve()])
        thread.start()
        url, loop, stop = started.result(20)
        try:
            yield Client(url)
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()

    def _step(self, name):
        shop = weakref.ref(self)  # or a rerun would search the whole simulation for what the step reads

        async def step(event):
            if name in event.value and not shop().mended:
                raise ENDINGS[event.value[name]]()
            shop().effects.append((name, event.value["id"]))

        return step


class Client:
    def __init__(self, url):
        self.url = url

    def request(self, path, body=None, headers=None):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, {"Content-Type": "application/json"} | (headers or {}))
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, response.read(), response.headers

    def __call__(self, path, body=None, *, status=200):
        got, content, _ = self.request(f"/api/{path}", body)
        assert got == status, content
        return json.loads(content)
