"""One run: feed the load, cause the faults, let the workers catch up, and judge."""

import os
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from random import Random

from tests.chaos import faults, load
from tests.chaos.faults.workers import worker_killed
from tests.chaos.on_call import Operator
from tests.chaos.receivers import collect
from tests.chaos.report import Report, figures
from tests.chaos.reruns import Reruns
from tests.chaos.storm import Storm
from tests.chaos.verdict import judge, judge_doubts, judge_flow
from tests.chaos.world import WORKERS, World

_FAULTS_A_RERUN = 50
_RATE = 100  # Deliveries a second.
_AHEAD = 800  # The feed waits while so many events are unfinished, so a slow machine gets less load.
_WARM_UP = 100  # The deliveries before the first fault.
_STALL = 120  # After this many seconds with no effect, what is missing is lost.


class Run:
    def __init__(self, directory, *, seed, fault_count, brokers=3, a_minute=40, without=(), say=print):
        self._faults = faults.plan(Random(f"faults {seed}"), fault_count, faults.kinds(brokers, without))
        self._planned = load.deliveries(Random(f"load {seed}"))
        self._world = World(directory, brokers)
        self._a_minute = a_minute
        self._say = say
        self._threads = ThreadPoolExecutor(32)
        self._rerun_kills = 0

    def __call__(self):
        began, used = time.monotonic(), sum(os.times()[:4])
        report = self._run()
        # A process's time counts once it has ended.
        costs = {"seconds of CPU": round(sum(os.times()[:4]) - used), "seconds": round(time.monotonic() - began)}
        return Report(costs | report.figures, report.breaches)

    def _run(self):
        with self._world as world:
            world.start(self._planned)
            self._reruns = Reruns(world)
            self._warm_up()
            self._operator = Operator(world)
            self._storm = Storm(world, self._faults, self._a_minute, self._threads.submit, self._progress)
            try:
                self._on_call = self._threads.submit(self._keep_watch)
                self._rerunning = self._threads.submit(self._rerun)
                self._rage()
                trouble = self._calm()
            except Exception:  # What the receivers have is worth a verdict all the same.
                trouble = [f"cut short: {traceback.format_exc()}"]
            finally:
                world.over.set()
                self._threads.shutdown()
            self._operator.attend()
            return self._report(trouble)

    def _warm_up(self):
        world = self._world
        world.feed.advance(_WARM_UP)
        world.until(lambda: world.supervise() or all(each.joined for each in world.machines), "the workers to start")
        world.until(lambda: world.api.charges, "the first effects")
        for machine in world.machines:
            machine.worker.freeze()
            machine.back_up()
            machine.worker.thaw()
        if world.replicated:
            assert {len(each.replicas) for each in world.admin.partitions().values()} == {3}
            assert {world.kafka.settings(topic)["min.insync.replicas"] for topic in world.kafka.topics()} == {"2"}

    def _rage(self):
        world, storm, fed_at = self._world, self._storm, time.monotonic()
        while not (storm.ended and self._rerunning.done()):
            storm.go_on()
            assert storm.ended or storm.silence < _STALL, f"no effect for {_STALL} s"
            now, ahead = time.monotonic(), len(world.feed.first_sent) - world.api.finished
            flowing = ahead < _AHEAD and (not storm.ended or self._reruns.need_events)
            world.feed.advance(round(_RATE * min(now - fed_at, 1)) if flowing else 0)
            fed_at = now
            self._look_after()
        for losses in world.losses:
            losses.due = 0
        world.feed.finish()

    def _rerun(self):
        """Two at least, so that one is finished and one cancelled."""
        world, storm = self._world, self._storm
        step = min(_FAULTS_A_RERUN, storm.count / 4)
        for number in count():
            while len(storm.struck) < step * (number + 1) and not storm.ended:
                if world.over.wait(0.2):
                    return
            if number >= 2 and (storm.ended or len(storm.struck) + step >= storm.count):
                return
            self._reruns.run(number, partial(self._kill, number % WORKERS), storm.struck)
            self._progress(f"rerun {number + 1}, and a kill")

    def _kill(self, pick):
        world, fault = self._world, faults.aimed(worker_killed, pick, 1)
        with world.targets.holding(fault.targets):
            world.until(lambda: fault.machine(world).joined, "a worker to join the group")
            self._rerun_kills += bool(fault.cause(world, fault))

    def _calm(self):
        """Wait for the workers to come to the end. A late copy could still double an effect until they have."""
        world, seen, since = self._world, None, time.monotonic()
        last = {load.Event(*last) for last in dict(sorted(world.feed.first_sent)).items()}
        while time.monotonic() < since + _STALL:
            state = len(world.api.copies), world.api.effects, world.unread()
            if state != seen:
                seen, since = state, time.monotonic()
                self._progress(f"catching up, {state[2]:,} records unread")
            done = last <= set(world.api.taken["nudge"])  # It is the last step.
            # The last doubts are settled a claim's life after their effects, and a wrong answer would show then.
            if done and not state[2] and not self._operator.unsettled and self._reruns.have_ended():
                return []
            self._look_after(pause=2)
        return [f"stalled: {world.unread()} records unread, in doubt: {sorted(self._operator.unsettled)}"]

    def _keep_watch(self):
        while not self._world.over.wait(4):
            self._operator.attend()

    def _look_after(self, pause=0.1):
        for task in (self._on_call, self._rerunning):
            if task.done():
                task.result()
        self._world.supervise()
        time.sleep(pause)

    def _progress(self, text):
        world = self._world
        self._say(
            f"{time.strftime('%X')} {text:<56} {world.feed.sent:>7,} delivered"
            f"{len(world.api.charges):>7,}/{len(world.feed.first_sent):,} charged"
            f"{len(world.mailbox.taken):>6,} mailed{len(world.api.taken['nudge']):>7,} nudged"
        )

    def _report(self, trouble):
        world, storm, operator = self._world, self._storm, self._operator
        self._reruns.have_ended()
        effects = collect(world.database, world.api, world.mailbox, self._reruns.started)
        crashes = self._rerun_kills + sum(each.fault.cause in faults.CRASHES for each in storm.struck)
        breaches = [
            *trouble,
            *storm.trouble,
            *(f"ended wrongly: {worker.output}" for machine in world.machines for worker in machine.deaths),
            *(f"stalled: {each['id']} is {each['state']}: {each['why']}" for each in self._reruns.unfinished),
            *judge_flow(len(storm.struck), storm.effects_during),
            *judge_doubts(operator.orphaned, crashes),
            *judge(set(world.feed.first_sent), effects),
        ]
        return Report(figures(world, storm, operator, effects, self._rerun_kills, breaches), breaches)
