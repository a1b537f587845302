"""What a dry run cannot know. Each such question gets the answer that leads to a call, so a count is never too low."""

import copy
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from itertools import count
from typing import Any, TypeVar, cast

from semel.core.errors import Invalid
from semel.core.event import Event
from semel.core.expressions import Expression
from semel.core.keys import Key
from semel.engine.event import Delivery
from semel.engine.schedule.delays import Delays, _Open
from semel.engine.schedule.open_events import OpenEvent, OpenEvents
from semel.ledger.ledger import Ledger
from semel.pipeline.pipeline import Pipeline
from semel.pipeline.stage import Stage
from semel.pipeline.step import BatchStep

T = TypeVar("T")

#: The result of a call that was not made. It is JSON, because the ledger's copy stores it.
UNKNOWN = {"semel.unknown": True}


class Unknowns:
    def __init__(self, pipeline: Pipeline) -> None:
        stages = pipeline.stages
        #: By step, why its count may be too high.
        self.doubts: dict[str, str] = {}
        #: The steps that have a result which a later step's options may read.
        self.read = {stage.name for stage in stages if not stage.batched and _is_read(stage, stages)}
        self._serial = count()
        #: With no step that could be called.
        self.pipeline = copy.copy(pipeline)
        self.pipeline.stages = [self._in_place_of(stage) for stage in stages]

    def doubt(self, stages: Sequence[Stage], why: str) -> None:
        for stage in stages:
            self.doubts.setdefault(stage.name, why)

    def _in_place_of(self, real: Stage) -> Stage:
        stage, when, once_per = copy.copy(real), real.when, real.once_per
        stage.step = _Absent(real, takes_batches=real.name not in self.read)
        if when and _may_read_results([when]):
            stage.when = copy.copy(when)
            stage.when.holds = self._wary(real, "when", when.holds, lambda: True)
        if once_per and _may_read_results(once_per.expressions):
            stage.once_per = cast(Key, self._wary(real, "once_per", once_per, lambda: ("", str(next(self._serial)))))
        return stage

    def _wary(
        self, stage: Stage, option: str, ask: Callable[[Event], T], otherwise: Callable[[], T]
    ) -> Callable[[Event], T]:
        def answer(event: Event) -> T:
            watched = _Watched(cast(Delivery, event), self.doubts)
            try:
                found = ask(watched)
                if watched.results.missed is None:
                    return found
            except Invalid:
                if watched.results.missed is None:
                    raise
            self.doubt([stage], f'its `{option}` reads the result of "{watched.results.missed}"')
            return otherwise()

        return answer


class WaryDelays(Delays):
    """An event gives way to a later one only if that is sure to get there in time. `may_be_late` takes its id."""

    def __init__(
        self, unknowns: Unknowns, ledger: Ledger, now: Callable[[], float], may_be_late: Callable[[bytes], bool]
    ) -> None:
        super().__init__(unknowns.pipeline, ledger, now)
        self._unknowns = unknowns
        self._may_be_late = may_be_late

    def _heir(self, events: Iterator[_Open], index: int, timestamp: int) -> _Open | None:
        heir, stage = super()._heir(events, index, timestamp), self._stages[index]
        if heir is None or not heir.arrived or heir.timestamp >= timestamp + 1000 * (stage.wait or 0):
            return heir
        if stage.name in self._unknowns.doubts and any(earlier.step.needs_lane for earlier in self._stages[:index]):
            return None  # a guard may stop it on its way
        if self._may_be_late(heir.id):
            self._unknowns.doubt([stage], "its `debounce` merges old events only if they are read close together")
            return None
        return heir


class WaryEvents(OpenEvents):
    """Whether a new event overtakes a failed one of its lane depends on whether the two are read together."""

    #: The ids, in hex, of the events that were set aside and had not been overtaken when the records began.
    leading: Container[str | None] = ()
    #: Whether one of them has been taken for not overtaken, though it was.
    indulged = False

    def overtaken(self, event: OpenEvent) -> bool:
        overtaken = super().overtaken(event)
        if overtaken and event.entry.id.hex() in self.leading:
            self.indulged = True
            return False
        return overtaken


class _Absent(BatchStep):
    """Has all that the engine asks about a step, and none of its code."""

    def __init__(self, stage: Stage, *, takes_batches: bool) -> None:
        step = stage.step
        self.kind, self.window, self.topics, self.has_inbox = step.kind, step.window, step.topics, step.has_inbox
        self.needs_lane, self.runs_when_released = step.needs_lane, step.runs_when_released
        self.takes_batches = takes_batches

    async def run_batch(self, events: Sequence[Event]) -> None:
        raise AssertionError("a dry run calls no step")


class _Results(Mapping[str, Any]):
    def __init__(self, results: Mapping[str, Any], doubted: Mapping[str, str]) -> None:
        self._results = results
        self._doubted = doubted
        #: A step whose result was asked for, and is not known.
        self.missed: str | None = None

    def __getitem__(self, step: str) -> Any:
        result = self._results[step]
        if result == UNKNOWN or (result is None and step in self._doubted):
            self.missed = step
            return None
        return result

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)


class _Watched(Delivery):
    def __init__(self, event: Delivery, doubted: Mapping[str, str]) -> None:
        super().__init__(event.origin, event.record, event.parsed, event.key, event.lane, event.stage, event.past)
        self.value, self._results = event.value, _Results(event.results, doubted)

    @property
    def results(self) -> _Results:
        return self._results


def _may_read_results(expressions: Sequence[Expression]) -> bool:
    return any(each.is_function or each.uses_results for each in expressions)


def _is_read(stage: Stage, stages: list[Stage]) -> bool:
    later = stages[stages.index(stage) + 1 :]
    options = [each.when for each in later if each.when]
    options += [part for each in later if each.once_per for part in each.once_per.expressions]
    return any(each.is_function or stage.name in each.result_steps for each in options)
