"""The console's search of a large audit topic, at two sizes, against reading all of it; and what lanes cost."""

import asyncio
import json
import re
import time
import urllib.request
from collections.abc import Iterator
from statistics import median
from typing import Any

from bench.app import PIPELINE, App
from bench.calls import Calls
from bench.commands import command
from bench.lab import PARTITIONS, Lab, Trial, expect
from bench.orders import Kept, Message, Orders
from bench.results import Figures
from bench.scenarios.throughput import EVENTS, FIRST
from bench.worker import MB, Worker
from semel.core.settings import Settings
from semel.kafka.connection import connect
from semel.operations.finding.search import PAGE
from semel.operations.ledgers import places_of, read_all
from tests.support.waiting import until

RUNS = 3
SIZES = {"tenth": 500_000, "whole": 5_000_000}
#: With no `order_by` a lane is neither read nor audited, so auditing it costs less than the gap.
ORDER_BY = {"with-lanes": "order.id", "without-lanes": None}
CONTENDERS = [*SIZES, *ORDER_BY]
RATIOS = [
    *((figure, "whole", "tenth") for figure in ("lane_ms", "scan_ms", "console_peak_mb")),
    *((figure, "with-lanes", "without-lanes") for figure in ("events_per_s", "cpu_us_per_event")),
]

_TIMES = 5
_BUSY, _SCATTERED, _NOBODY = 8, 1, 7  # order ids, which no other order has
_SCATTERED_EVENTS = 1000


class Shop(Orders):
    """A fiftieth of the events are of one order. Another has 1,000 that lie evenly apart, which is the worst case."""

    def lane(self, number: int) -> int | None:
        if number % 50 == 0:
            return _BUSY
        return _SCATTERED if number % (50 * max(1, self.count // 50 // _SCATTERED_EVENTS)) == 1 else None

    def records(self, partitions: int) -> Iterator[Message]:
        for number, (partition, key, value) in enumerate(super().records(partitions)):
            if lane := self.lane(number):
                yield lane % partitions, b"%d" % lane, value.replace(b'"id":%b' % key, b'"id":%d' % lane)
            else:
                yield partition, key, value


def run(lab: Lab) -> None:
    for name in lab.turns(SIZES):
        with lab.trial() as trial:
            lab.record(name, _search(trial, Shop(lab.scaled(SIZES[name], least=1000), repeats=False)))
    for name in lab.turns(ORDER_BY) * _TIMES:
        with lab.trial() as trial:
            lab.record(name, _throughput(trial, Kept(lab.scaled(EVENTS)), ORDER_BY[name]))


def _throughput(trial: Trial, orders: Orders, order_by: str | None) -> Figures:
    app = App(trial, (calls := Calls(trial)).step("awaited"), order_by=order_by)
    with app.start() as worker:
        app.feed(worker, FIRST)
        figures = app.feed(worker, orders).figures()
        worker.stop()
    calls.check(FIRST, orders)
    return figures


def _search(trial: Trial, orders: Shop) -> Figures:
    app = App(trial, Calls(trial).step("awaited"))
    with app.start() as worker:
        app.send(worker, orders, completed=orders.count)
        worker.stop()
    _, lane, value = list(Shop(3, repeats=False).records(PARTITIONS))[2]
    key, counts = json.loads(value)["event_id"], [*map(orders.lane, range(orders.count))]
    #: What is searched for, and how many events that has.
    searches = {
        "key": ("key", key, 1),
        "key_miss": ("key", "nothing", 0),
        "lane": ("lane", lane.decode(), 1),
        "lane_miss": ("lane", _NOBODY, 0),
        "busy_lane": ("lane", _BUSY, counts.count(_BUSY)),
        "scattered_lane": ("lane", _SCATTERED, counts.count(_SCATTERED)),
    }
    figures = {"records": orders.count, **asyncio.run(_scan(trial, lane))}
    with Worker(app.command("console", "--port", "0"), trial.directory) as console:
        url = until(lambda: console.check() or re.search(r"http://\S+", console.output), what="the console")[0]
        began, cpu, waits = time.monotonic(), console.cpu(), []
        while True:
            took, found = _ask(url, "lane", f"early-{len(waits)}")
            waits.append(took)
            if not found["behind"]:
                break
            console.watch(1)
        figures["caught_up_per_s"] = orders.count / (time.monotonic() - began)
        figures["catch_up_cpu_us"] = 1e6 * (console.cpu() - cpu) / orders.count
        figures["catching_up_ms"] = 1000 * median(waits)
        times: dict[str, list[float]] = {name: [] for name in searches}
        for _ in range(_TIMES):
            for name, (of, text, events) in searches.items():
                took, found = _ask(url, of, text)
                expect(f"events of the {name}", (_events(found), found["behind"]), (min(events, PAGE), 0))
                times[name].append(took)
            console.watch(1 + 4 * max(each[-1] for each in times.values()))  # pages share an answer for so long
        figures |= {f"{name}_ms": 1000 * median(each) for name, each in times.items()}
        figures["slowest_ms"] = 1000 * max(map(max, times.values()))
        figures["console_peak_mb"] = console.peak_mb()
        began = time.monotonic()
        expect("the key in what `show` prints", key in command(app, "show", PIPELINE, "--lane", lane.decode()), True)
        figures["show_ms"] = 1000 * (time.monotonic() - began)
    files = (trial.directory / "data" / "audit-index").glob("*/*/*")
    return figures | {"index_mb": sum(file.stat().st_size for file in files) / MB}


def _ask(url: str, of: str, text: object) -> tuple[float, dict[str, Any]]:
    began, opener = time.monotonic(), urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{url.rstrip('/')}/api/search?of={of}&text={text}", timeout=600) as response:
        found = json.load(response)
    return time.monotonic() - began, found


def _events(found: dict[str, Any]) -> int:
    return len(found["stories"]) + sum(len(lane["members"]) for lane in found["lanes"])


async def _scan(trial: Trial, lane: bytes) -> Figures:
    """The least that a search without an index does: it reads all records, and parses none. Then it weighs them."""
    settings, needle = Settings(trial.name, trial.kafka.address), b'"lane":["%b"]' % lane
    async with connect(settings) as log:
        places, began, found = await places_of(log, trial.audit), time.monotonic(), 0
        for place in places:
            async for records in read_all(log, place):
                found += sum(needle in each.value for each in records)
        took = time.monotonic() - began
        expect("records of the lane", found, 1)
        values = [each.value for each in await log.cursor(places[-1], 0).read()]
    size, lanes = sum(map(len, values)), sum(len(re.search(rb',"lane":\[.*?\]', value)[0]) for value in values)
    return {"scan_ms": 1000 * took, "record_bytes": size / len(values), "lane_bytes": lanes / len(values)}
