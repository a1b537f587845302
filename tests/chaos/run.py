"""One run: feed the load, cause the faults, let the workers catch up, and judge."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from random import Random

from tests.chaos import faults, load
from tests.chaos.on_call import Operator
from tests.chaos.receivers import collect
from tests.chaos.reruns import Reruns
from tests.chaos.terms import CONCURRENCY, SIZES
from tests.chaos.verdict import judge, judge_doubts
from tests.chaos.world import WORKERS, World

_GAP = 2.7  # Seconds from the start of one fault to the start of the next.
_IN_A_ROW = 3
_FAULTS_A_RERUN = 25
_WARM_UP = 0.02  # The share of the load that comes before the first fault.
_STALL = 90  # After this many seconds with no fault and no effect, what is missing is lost.
_CRASHES = {faults.worker_killed, faults.worker_frozen, faults.disk_lost, faults.disk_stale}
_COUNTED = ["lost", "doubled", "out of order", "early", "wrong result", "left older", "duplicate run"]


@dataclass
class Report:
    figures: dict
    breaches: list[str]

    def __str__(self):
        lines = [f"{name:<44}{value:>10,}" for name, value in self.figures.items()]
        verdict = f"FAILED: {len(self.breaches)} breaches" if self.breaches else "Passed."
        return "\n".join([*lines, "", *self.breaches[:40], verdict])


class Run:
    def __init__(self, directory, *, seed, fault_count, deliveries, say=print):
        self._faults = faults.plan(Random(f"faults {seed}"), fault_count)
        self._planned = load.deliveries(Random(f"load {seed}"), deliveries)
        self._events = {event for _, event in self._planned}
        self._mailed = {event for event in self._events if event.mailed}
        self._last = {load.Event(*last) for last in dict(sorted(self._events)).items()}
        self._world = World(directory)
        self._say = say
        self._began = time.monotonic()
        self._caused = []
        self._threads = {}
        self._rerun_count, self._rerun_kills = max(2, fault_count // _FAULTS_A_RERUN), 0

    def __call__(self):
        with self._world as world:
            world.start(self._planned)
            self._reruns = Reruns(world, self._events)
            self._warm_up()
            self._operator = Operator(world)
            try:
                self._on_call = self._thread("operator").submit(self._keep_watch)
                self._rerunning = self._thread("reruns").submit(self._rerun)
                self._storm()
                self._in_storm = len(world.api.charges)
                calm = self._calm()
            finally:
                world.over.set()
                for thread in self._threads.values():
                    thread.shutdown(wait=False, cancel_futures=True)
                for thread in self._threads.values():
                    thread.shutdown()
            self._operator.attend()
            return self._report(calm)

    def _warm_up(self):
        world = self._world
        world.feed.advance(_WARM_UP)
        world.until(lambda: all(machine.joined for machine in world.machines), "the workers to start")
        world.until(lambda: world.api.charges, "the first effects")
        for machine in world.machines:
            machine.worker.freeze()
            machine.back_up()
            machine.worker.thaw()

    def _storm(self):
        world, start, begun, marks = self._world, time.monotonic(), [], []
        for number, fault in enumerate(self._faults):
            began = time.monotonic()
            begun.append(self._thread(fault.target).submit(self._cause, fault))
            marks.append(len(world.api.charges))
            # Each fault brings its own share of the load. After a delay, the next ones come sooner.
            gap = max(_GAP / 2, start + _GAP * (number + 1) - began)
            while True:
                self._look_after(*begun)
                waited = time.monotonic() - began
                world.feed.advance(_WARM_UP + (1 - _WARM_UP) * (number + min(waited / gap, 1)) / len(self._faults))
                # Faults prove little while nothing works, so only a few in a row may go by without an effect.
                working = len(marks) < _IN_A_ROW or len(world.api.charges) > marks[-_IN_A_ROW]
                if waited >= (gap if working else _STALL):
                    break
        while len(self._caused) < len(self._faults):
            world.feed.advance(1)
            self._look_after(*begun)
        for losses in world.losses:
            losses.due = 0
        world.feed.finish()

    def _cause(self, fault):
        fault.cause(self._world, fault)
        self._caused.append(fault)
        self._progress(f"fault {len(self._caused)}/{len(self._faults)}: {fault.kind} ({fault.target})")

    def _rerun(self):
        for number in range(self._rerun_count):
            while len(self._caused) < len(self._faults) * (number + 1) // (self._rerun_count + 2):
                if self._world.over.wait(0.2):
                    return
            self._reruns.run(number, partial(self._kill, number % WORKERS))
            self._progress(f"rerun {number + 1}/{self._rerun_count}, and a kill")

    def _kill(self, pick):
        fault = faults.Fault(faults.worker_killed, f"worker {pick + 1}", pick, 1)
        self._thread(fault.target).submit(fault.cause, self._world, fault).result()
        self._rerun_kills += 1

    def _calm(self):
        """Whether the workers came to the end. A late copy could still double an effect until they have."""
        world, seen, since = self._world, None, time.monotonic()
        while time.monotonic() < since + _STALL:
            state = len(world.api.copies), sum(map(len, world.api.taken.values())), world.unread()
            if state != seen:
                seen, since = state, time.monotonic()
                self._progress(f"catching up, {state[2]:,} records unread")
            done = self._last <= set(world.api.taken["nudge"])  # It is the last step.
            # The last doubts are settled a claim's life after their effects, and a wrong answer would show then.
            settled = done and not state[2] and not self._operator.unsettled
            if settled and self._rerunning.done() and self._reruns.have_ended():
                return True
            self._look_after(pause=2)
        return False

    def _keep_watch(self):
        while not self._world.over.wait(4):
            self._operator.attend()

    def _look_after(self, *tasks, pause=0.1):
        for task in (self._on_call, self._rerunning, *tasks):
            if task.done():
                task.result()
        self._world.supervise()
        time.sleep(pause)

    def _thread(self, target):
        return self._threads.setdefault(target, ThreadPoolExecutor(1))

    def _progress(self, text):
        world = self._world
        self._say(
            f"{time.strftime('%X')} {text:<52} {world.feed.sent:>7,} delivered"
            f"{len(world.api.charges):>7,}/{len(self._events):,} charged"
            f"{len(world.mailbox.taken):>6,}/{len(self._mailed):,} mailed"
            f"{len(world.api.taken['nudge']):>7,} nudged"
        )

    def _report(self, calm):
        world, operator, desks = self._world, self._operator, self._world.api.desks
        self._reruns.have_ended()
        effects = collect(world.database, world.api, world.mailbox, reruns := self._reruns.started)
        breaches = [f"died by itself: {worker.output}" for machine in world.machines for worker in machine.deaths]
        if not calm:
            breaches.append(f"stalled: {world.unread()} records unread, {len(operator.unsettled)} events in doubt")
        breaches += [f"stalled: {each['id']} is {each['state']}: {each['why']}" for each in self._reruns.unfinished]
        crashes = self._rerun_kills + sum(fault.cause in _CRASHES for fault in self._caused)
        breaches += judge_doubts(operator.orphaned, crashes)
        breaches += judge(self._events, effects)
        kinds = Counter(fault.kind for fault in self._caused)
        found = Counter(breach.partition(":")[0] for breach in breaches)
        figures = {
            "seconds": round(time.monotonic() - self._began),
            "faults": len(self._caused),
            **{f"  {kind}": kinds[kind] for kind in sorted(kinds)},
            "deliveries, rewinds aside": world.feed.sent,
            "events": len(self._events),
            "  charged before the last fault ended": self._in_storm,
            "increments": len(effects.increments),
            "upserts, with repeats": len(effects.upserts),
            "PUTs, with repeats": len(effects.puts),
            "charges": len(effects.charges),
            "  repeated under the same key": world.api.repeated_charges,
            "emails asked for": len(self._mailed),
            "emails received": len(effects.mails),
            "bookings": len(effects.bookings),
            "results passed on": len(effects.passed_on),
            "indexed, with repeats": len(effects.indexed),
            "  sent behind a Retry in their lane": desks["index"].behind,
            "bills": len(effects.bills),
            "  billed again under the same key": desks["bill"].repeated,
            "shipments": len(effects.shipments),
            **{name: value for step in SIZES for name, value in _batch_figures(step, desks[step]).items()},
            "reminders": len(effects.reminders),
            "nudges": len(effects.nudges),
            "  skipped by the debounce": len(self._events - set(effects.nudges)),
            **{name: value for step in CONCURRENCY for name, value in _doubt_figures(step, operator).items()},
            **_rerun_figures(reruns, effects),
            "  workers killed during one": self._rerun_kills,
            "replies lost": sum(losses.count for losses in world.losses),
            **{kind: found[kind] for kind in _COUNTED},
        }
        return Report(figures, breaches)


def _batch_figures(step, desk):
    return {
        f"{step}: calls": len(desk.calls),
        f"{step}: events in the largest": max(map(len, desk.calls), default=0),
        f"{step}: events told to retry": len(desk.refused),
    }


def _rerun_figures(reruns, effects):
    cancelled = [rerun for rerun in reruns if rerun.cancelled]
    return {
        "filings, with repeats": len(effects.filings),
        "reruns finished": len(reruns) - len(cancelled),
        "reruns cancelled": len(cancelled),
        "  charges that they made": len(effects.recharges),
        "  charges that they had to make": sum(len(rerun.due) for rerun in reruns if not rerun.cancelled),
        "  charges that a cancel spared": len(set().union(*(rerun.due for rerun in cancelled)) - {*effects.recharges}),
    }


def _doubt_figures(step, operator):
    return {
        f"{step}: in doubt for a time": len(operator.doubted[step]),
        f"{step}:   because their worker had gone": len(operator.orphaned[step]),
        f"{step}:   resolved as done": operator.resolved[step, "--done"],
        f"{step}:   resolved as not done": operator.resolved[step, "--not-done"],
    }
