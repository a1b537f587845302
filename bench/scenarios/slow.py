"""A receiver that takes 20 ms, behind one partition with many lanes."""

from bench.app import App, http
from bench.lab import Lab
from bench.orders import Orders
from bench.receiver import receiving

RUNS = 3
DELAY = 0.02
#: The step's type, its concurrency, and how many events it gets.
CONTENDERS = {
    "put-200": ("http_put", 200, 40_000),
    "put-1": ("http_put", 1, 200),
    "unsafe-post-200": ("http_post", 200, 15_000),
    "unsafe-post-1": ("http_post", 1, 200),
}
RATIOS = [("events_per_s", "put-200", "put-1"), ("events_per_s", "unsafe-post-200", "unsafe-post-1")]


def run(lab: Lab) -> None:
    for name in lab.turns(CONTENDERS):
        type, concurrency, count = CONTENDERS[name]
        orders = Orders(lab.scaled(count, least=max(50, 5 * concurrency)), repeats=False)
        with lab.trial() as trial, receiving(trial, DELAY) as receiver:
            step = http(type, receiver.url, concurrency=concurrency)
            with App(trial, step, lab.input(orders, partitions=1), partitions=1).start() as worker:
                times = sorted(receiver.wait(worker, orders.count).values())
        # The first calls start together, without waiting for any answer.
        rate = (orders.count - concurrency) / (times[-1] - times[0])
        lab.record(name, {"events": orders.count, "events_per_s": rate, "times_ideal_one_at_a_time": rate * DELAY})
