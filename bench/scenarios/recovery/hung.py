"""A plain function that never returns. Its thread cannot be cancelled, so each call that begins keeps one."""

from bench.app import App, fresh_orders
from bench.calls import Calls
from bench.commands import status
from bench.lab import Lab, Trial, expect
from bench.results import Figures
from tests.support.waiting import until

LANES = 4000
SECONDS = 40
CONCURRENCY = 16


def measure(lab: Lab, trial: Trial) -> Figures:
    calls, seconds = Calls(trial), lab.scaled(SECONDS, least=10)
    # However small the scale, there are more lanes than calls can begin.
    orders = fresh_orders(lab.scaled(LANES, least=2 * CONCURRENCY * seconds), repeats=False)
    app = App(trial, calls.step("hang", concurrency=CONCURRENCY, timeout="1s"))
    trial.kafka.send(app.topic, orders.records(app.partitions))
    with app.start() as worker:
        until(lambda: worker.check() or calls.hanging(), what="the first call")
        worker.watch(seconds)
        figures = {"calls_begun": len(calls.hanging()), "threads": worker.process.num_threads()}
        figures["peak_mb"] = worker.peak_mb()
        figures["unavailable"] = int(any(outage["waiter"] == "call" for outage in status(app)["outages"]))
    begun = calls.hanging()
    expect("second calls for a lane whose first still ran", len(begun) - len(set(begun)), 0)
    expect("events that completed", sum(b'"completed"' in each.value() for each in trial.kafka.read(trial.audit)), 0)
    return {"events": orders.count, "seconds": seconds, **figures}
