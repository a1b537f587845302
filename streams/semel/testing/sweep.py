"""Crash an app at each of its points in turn, each time in a new world."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from semel.core.errors import SemelError
from semel.pipeline.stage import SLACK
from semel.testing import views
from semel.testing.decisions import decide
from semel.testing.points import STEPLESS, Point
from semel.testing.report import Crash, CrashReport, Observed, differences, tally
from semel.testing.views import OpenEvent
from semel.testing.world import World

_COMMITS = ("before_commit", "after_commit")


@dataclass
class Sweep:
    new_world: Callable[[], World]
    topic: str
    events: Sequence[Any]
    observe: Callable[[], Observed]
    reset: Callable[[], object]

    def run(self) -> CrashReport:
        effects, left_open, points = self._without_crash()
        if not +effects:
            why = "".join(f" {'/'.join(each.key)} is {each.status}: {each.error}" for each in left_open[:1])
            raise SemelError(f"observe: it sees no effect even without a crash, so no crash could be judged.{why}")
        if (again := self._without_crash()[0]) != effects:
            differing = next(iter((again - effects) + (effects - again)))
            raise SemelError(
                f"two runs without a crash differ in {differing}. Have `reset` empty the receiver, of the keys "
                "that it remembers too, and leave times and random values out of what `observe` returns."
            )
        expected = {_state(event) for event in left_open}
        crashes = (self._crash(point, disk, effects, expected) for point in points for disk in (True, False))
        return CrashReport([crash for crash in crashes if crash is not None])

    @contextmanager
    def _world(self) -> Iterator[World]:
        self.reset()
        with closing(self.new_world()) as world:
            for event in self.events:
                world.wait(world.send(self.topic, event, None, {}, 1))
            yield world

    def _without_crash(self) -> tuple[Counter[str], list[OpenEvent], list[Point]]:
        with self._world() as world:
            machine = world.wait(world.run())
            if machine.unavailable:
                raise SemelError(f"{machine.unavailable[0]} is unavailable. Start its receiver first.")
            # A commit is counted for each step in it and once for the worker. The latter covers them all.
            points = [
                point._replace(nth=nth)
                for point, count in machine.reached.items()
                if (point.step is None) == (point.name in (*STEPLESS, *_COMMITS))
                for nth in range(1, count + 1)
            ]
            return self._effects(world), world.open_events(), points

    def _crash(self, point: Point, keep_disk: bool, effects: Counter[str], expected: set[object]) -> Crash | None:
        with self._world() as world:
            if not world.wait(world.run(trap=point)).dead:
                return None  # real I/O took another time, and two commits became one
            world.wait(world.kill(keep_disk=keep_disk))
            world.wait(world.run())
            doubts = [each for each in world.open_events() if each.status == "in_doubt"]
            doubts = [each for each in doubts if _state(each) not in expected]
            if doubts:
                _settle(world, doubts)
            stuck = [each for each in world.open_events() if _state(each) not in expected]
            return Crash(point, keep_disk, *differences(effects, self._effects(world)), stuck, doubts)

    def _effects(self, world: World) -> Counter[str]:
        world.wait(world.stop())  # a step may hold a lock or a buffer until it is closed
        published = (
            f"a record in {topic} with the key {message.key!r}"
            for topic in world.outlets
            for message in views.messages(world.log, topic)
        )
        return tally(self.observe()) + Counter(published)


def _settle(world: World, doubts: list[OpenEvent]) -> None:
    """Decide as a person would who had asked the receiver, so that the rest of each lane is judged too."""
    longest = max(stage.timeout for pipeline in world.pipelines.values() for stage in pipeline.stages)
    world.loop.skip(longest + SLACK + 1)  # until then, "not done" is refused
    for event in doubts:
        call = (event.step or "", event.pipeline), event.key
        done, result = call in world.returned, world.returned.get(call)
        world.wait(decide(world, "resolve", event.pipeline, event.key, done=done, result=result))
    world.wait(world.run())


def _state(event: OpenEvent) -> object:
    return event.pipeline, event.key, event.status, event.step
