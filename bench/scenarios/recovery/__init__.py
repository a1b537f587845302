"""What failures, pauses and an operator's commands cost, while they last and afterwards."""

from functools import partial

from bench.lab import Lab
from bench.scenarios.recovery import aftermath, behind, hung, lane, stored

RUNS = 3
#: Each takes the lab and a trial, and returns its figures.
CONTENDERS = {
    "busy-lane-healthy": lane.healthy,
    "busy-lane-retried": lane.retried,
    "one-lane": lane.function,
    "retry-large": partial(stored.retry_large, count=1000),
    "retry-large-3x": partial(stored.retry_large, count=3000),
    "retry-lanes": partial(stored.retry_lanes, count=20_000),
    "retry-lanes-10x": partial(stored.retry_lanes, count=200_000),
    "resume-lanes": partial(stored.resume_lanes, count=20_000),
    "resume-lanes-10x": partial(stored.resume_lanes, count=200_000),
    "hung": hung.measure,
    "upsert": aftermath.untouched,
    "after-set-aside": aftermath.set_aside,
    "after-discard-older": aftermath.discard_older,
    "after-discard-ended": partial(aftermath.discard_older, wait=aftermath.DISCARD_LASTS),
    "always-behind": behind.measure,
}
RATIOS = [
    ("events_per_s", "busy-lane-retried", "busy-lane-healthy"),
    ("peak_mb", "retry-large-3x", "retry-large"),
    ("ms_per_event", "retry-lanes-10x", "retry-lanes"),
    ("ms_per_event", "resume-lanes-10x", "resume-lanes"),
    ("events_per_s", "after-set-aside", "upsert"),
    ("events_per_s", "after-discard-older", "upsert"),
    ("events_per_s", "after-discard-ended", "upsert"),
]


def run(lab: Lab) -> None:
    for name in lab.turns(CONTENDERS):
        with lab.trial() as trial:
            lab.record(name, CONTENDERS[name](lab, trial))
