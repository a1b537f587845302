"""From produce to effect at 1,000 events a second, routed by lane."""

import time
from statistics import quantiles

import psutil

from bench.app import App, fresh_orders, http
from bench.lab import Lab
from bench.orders import Orders
from bench.receiver import receiving

RUNS = 3
SECONDS = 30
#: The step's type, the events a second, and the event loop.
CONTENDERS = {
    "idempotent": ("http_put", 1000, "asyncio"),
    "unsafe-at-400": ("http_post", 400, "asyncio"),
    "unsafe": ("http_post", 1000, "asyncio"),
    "unsafe-uvloop": ("http_post", 1000, "uvloop"),
}
RATIOS = []

_WARM_UP = 15  # seconds that are not timed, while the broker compiles its code for small requests
_BATCH = 5  # so many in a row go to one partition, or each event would be a request of its own


def run(lab: Lab) -> None:
    for name in lab.turns(CONTENDERS):
        step, rate, loop = CONTENDERS[name]
        untimed = _WARM_UP * rate
        first = fresh_orders(200, repeats=False)
        orders = fresh_orders(untimed + rate * lab.scaled(SECONDS, least=3), repeats=False)
        with lab.trial() as trial, receiving(trial, delay=0) as receiver:
            app = App(trial, http(step, receiver.url, concurrency=200), partitioned=False)
            with app.start(loop=loop) as worker:
                trial.kafka.send(app.topic, first.records(app.partitions))
                receiver.wait_for_first(worker, first.count)
                began, cpu, stolen = time.time(), worker.cpu(), _stolen()
                due, acks = produce_steadily(app, orders, rate)
                took = time.time() - began
                shares = {"percent_of_core": worker.cpu() - cpu, "percent_stolen": _stolen() - stolen}
                arrivals = receiver.wait(worker, first.count + orders.count)
        delays = [1000 * (arrivals[id] - at) for id, at in due[untimed:]]
        percentiles = quantiles(delays, n=100, method="inclusive")
        figures = {"p50_ms": percentiles[49], "p99_ms": percentiles[98], "max_ms": max(delays)}
        figures["producer_ack_p99_ms"] = 1000 * quantiles(acks[untimed:], n=100, method="inclusive")[98]
        figures |= {share: 100 * seconds / took for share, seconds in shares.items()}
        lab.record(name, {"events": len(delays), **figures})


def _stolen() -> float:
    """The CPU seconds that a virtual machine's host has given to others."""
    return getattr(psutil.cpu_times(), "steal", 0)


def produce_steadily(app: App, orders: Orders, rate: int) -> tuple[list[tuple[int, float]], list[float]]:
    """Each order's id with the time it was due, so a producer that falls behind hides no delay. Also the seconds
    that Kafka took to acknowledge each, which show how much of a delay is not the worker's.
    """
    acks: list[float] = []
    settings = {"linger.ms": _BATCH, "on_delivery": lambda _, message: acks.append(message.latency())}
    producer = app.trial.kafka.producer(settings | {"socket.nagle.disable": True})
    producer.list_topics(app.topic, timeout=30)
    began, due = time.time(), []
    for number, (_, key, value) in enumerate(orders.records(app.partitions)):
        at = began + number / rate
        time.sleep(max(0, at - time.time()))
        producer.produce(app.topic, value, key, number // _BATCH % app.partitions)
        producer.poll(0)  # an acknowledgement is timed when it is collected
        due.append((int(key), at))
    producer.flush()
    return due, acks
