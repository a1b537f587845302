"""Start the HTTP receiver in `server.py`, and count the effects that reach it."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from typing import Any

from bench.lab import ROOT, Trial, expect
from bench.worker import Worker
from semel.broker.ports import HOST, free_port
from tests.support.waiting import until

_STALL = 60


class Receiver:
    def __init__(self, port: int) -> None:
        self._port = port
        self.url = f"http://{HOST}:{port}"

    def wait(self, worker: Worker, count: int) -> dict[int, float]:
        """When each order's request came, by its id. Fails unless `count` orders came, each of them once."""
        seen, moved = 0, time.monotonic()
        while seen < count:
            worker.watch(0.2)
            if (now := self._get("/count")) > seen:
                seen, moved = now, time.monotonic()
            elif time.monotonic() - moved > _STALL:
                raise worker.failure(f"sent nothing for {_STALL} s, after {seen} of {count} requests")
        worker.stop()
        arrivals = self.arrivals()
        expect("requests and distinct orders", (len(arrivals), len(dict(arrivals))), (count, count))
        return dict(arrivals)

    def arrivals(self) -> list[tuple[int, float]]:
        """Each request's order and time."""
        return self._get("/arrivals")

    def wait_for_first(self, worker: Worker, count: int) -> None:
        until(lambda: worker.check() or self._get("/count") >= count, what="the first requests")

    def _get(self, path: str) -> Any:
        connection = HTTPConnection(HOST, self._port, timeout=60)
        try:
            connection.request("GET", path)
            return json.load(connection.getresponse())
        finally:
            connection.close()


@contextmanager
def receiving(trial: Trial, delay: float) -> Iterator[Receiver]:
    """A receiver that answers after `delay` seconds."""
    port = free_port()
    with Worker([sys.executable, ROOT / "bench" / "server.py", HOST, port, delay], trial.directory) as server:
        until(lambda: server.check() or _listens(server), what="the receiver")
        yield Receiver(port)


def _listens(server: Worker) -> bool:
    return any(connection.status == "LISTEN" for connection in server.process.net_connections())
