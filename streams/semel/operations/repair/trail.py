"""Read from the audit what became of each source record, and sort that by position, on a temporary disk."""

import math
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from operator import attrgetter
from typing import NamedTuple

from semel.core import audit, keys
from semel.core.event import Source
from semel.core.settings import Settings
from semel.ledger.owners import Owners
from semel.ledger.store import Store
from semel.log import CHUNK, EARLIEST, LATEST, Log, TopicPartition, read_until
from semel.operations.copies import OnProgress, pairs_under
from semel.operations.ledgers import places_of
from semel.operations.repair.timeline import Timeline
from semel.pipeline.pipeline import Pipeline
from semel.pipeline.stage import Stage

#: The audit is read from this many seconds before a window, as workers' and producers' clocks differ.
_MARGIN = 300.0
_BEFORE, _INSIDE, _AFTER, _UNTIMED = range(4)
_OTHER, _COMPLETED, _ADOPTED, _PASSED, _SKIPPED, _STUCK, _REDRIVEN, _REFUSED, _OPEN = range(9)
_KINDS = {
    **dict.fromkeys(["skipped", "invalid", "conflict"], _REFUSED),
    "completed": _COMPLETED,
    "adopted": _ADOPTED,
    **dict.fromkeys(["failed", "held", "in_doubt"], _STUCK),
    "step_done": _PASSED,
    "step_skipped": _SKIPPED,
    "redriven": _REDRIVEN,
}
_FACT = struct.Struct(">cHQ8sQ")  # "f", the place's number, the offset, the key's tag, where in the audit
_MEANING = struct.Struct(">BBHH")  # its kind, when it was, its step, and its partition of the audit


class Window(NamedTuple):
    """In seconds since the epoch. Its end is not in it."""

    since: float = 0
    until: float = math.inf


@dataclass(slots=True)
class Story:
    """Of one event, at one position. Its numbers are places on the `Timeline`, and steps go by their first names."""

    offset: int
    key: bytes  # see `tag`
    completed: int | None = None
    passed: dict[str, int] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    set_aside: bool = False  # after it had passed a step
    refused: bool = False
    late: bool = False  # a redrive or a replay ran it, perhaps after later events of its lane
    partition: int | None = None  # of the audit. An adopted event never ran there, and has none
    repartitions_ago: int = 0  # when it ran in that partition
    inside: Sequence[str] = ()  # the steps whose times are in the window
    recent: bool = False  # it had not finished by the window's start

    @property
    def accepted(self) -> bool:
        return self.completed is not None or bool(self.passed)


def tag(audited_key: tuple[str, ...]) -> bytes:
    return keys.digest(audited_key or ("",))[:8]


class Trail:
    """`stages` are those whose history is wanted."""

    def __init__(self, settings: Settings, pipeline: Pipeline, stages: Sequence[Stage], store: Store) -> None:
        self._settings = settings
        self._pipeline = pipeline
        self.stages = stages
        self._store = store
        self._indexes = {name: index for index, stage in enumerate(pipeline.stages) for name in stage.names}
        self._wanted = {self._indexes[stage.name]: stage.first_name for stage in stages}
        self._end = len(pipeline.stages)  # the index that a `completed` has
        self._lasts: dict[str, int] = {}  # by run, the step that its `completed` stands for
        self._numbers: dict[tuple[str, int], int] = {}
        #: For each partition of the audit, the offset that it was read up to.
        self.ends: list[int] = []
        self.timeline = Timeline(pipeline)
        self.replayed = False
        self.counts: Counter[str] = Counter()  # of the records in the window, by outcome

    @property
    def places(self) -> list[TopicPartition]:
        return sorted(TopicPartition(*place) for place in self._numbers)

    def written_by(self, owners: Owners) -> None:
        """Before `read`. Their versions may have had other names for the steps, and another last one."""
        own = {name for stage in self._pipeline.stages for name in stage.names}
        for name, first in owners.first_names.items():
            if name not in own and first in self._indexes:
                self._indexes[name] = self._indexes[first]
        self._lasts = {run: self._indexes[step] for run, step in owners.last_steps.items() if step in self._indexes}

    async def read(self, log: Log, window: Window, on_progress: OnProgress, *, whole: bool) -> None:
        """From the window's start, or with `whole` from the audit's, up to now. It replaces an earlier reading."""
        self._forget()
        places = await places_of(log, self._settings.audit_topic)
        starts = await log.offsets(places, EARLIEST if whole else max(0, int((window.since - _MARGIN) * 1000)))
        ends = await log.offsets(places, LATEST)
        bounds = audit.timestamp(window.since), "~" if window.until == math.inf else audit.timestamp(window.until)
        done, total = 0, sum(max(0, ends[place] - starts[place]) for place in places)
        for place in places:
            cursor = log.cursor(place, starts[place])
            async for records in read_until(cursor, ends[place]):
                if not place.partition:
                    self.timeline.note(records)
                some = ((record.offset, record.value) for record in records if record.offset < ends[place])
                self._store.write(list(self._facts(audit.lines(some, self._pipeline.name), place, bounds)))
                on_progress("Reading the audit", done + min(cursor.position, ends[place]) - starts[place], total)
            done += max(0, ends[place] - starts[place])
        self.ends = [ends[place] for place in places]

    def stories(self, place: TopicPartition) -> Iterator[Story]:
        """By their offsets."""
        if place not in self._numbers:
            return
        facts = pairs_under(self._store, b"f" + self._numbers[place].to_bytes(2))
        stories = (
            self._story(Story(int.from_bytes(event[:8]), event[8:]), some)
            for event, some in groupby(facts, lambda fact: fact[0][3:19])
        )
        for _, some in groupby(stories, attrgetter("offset")):
            together = list(some)  # a record that is refused may have no key, and so a story of its own
            for story in together:
                story.late |= story.refused or (not self._pipeline.split and any(each.refused for each in together))
                yield story

    def story(self, source: Source, key: bytes) -> Story:
        prefix = _FACT.pack(b"f", self._number(source), source.offset, key, 0)[:-8]
        return self._story(Story(source.offset, key), pairs_under(self._store, prefix, 64))

    def ran_in(self, story: Story, lane: bytes, home: int) -> bool:
        """Whether it ran where this lane was, whose ledger partition is now `home`. Only then do its places compare."""
        if story.partition is not None and story.repartitions_ago:
            return self.timeline.was_in(lane, story.partition, story.repartitions_ago)
        return story.partition == home % len(self.ends)

    def add_pass(self, source: Source, key: bytes, step: str, at: int, partition: int) -> None:
        """One that the audit does not have."""
        self._add(source, key, at, _MEANING.pack(_PASSED, _UNTIMED, self._indexes[step], partition))

    def add_open(self, source: Source, key: bytes) -> None:
        self._add(source, key, (1 << 64) - 1, _MEANING.pack(_OPEN, _UNTIMED, 0, 0))

    def _forget(self) -> None:
        """A reading from further back may meet more repartitions, and so give the same records other places."""
        self.timeline, self.counts = Timeline(self._pipeline), Counter()
        facts = pairs_under(self._store, b"f") if self._numbers else iter(())
        while some := list(islice(facts, CHUNK)):
            self._store.write([(key, None) for key, _ in some])

    def _add(self, source: Source, key: bytes, at: int, meaning: bytes) -> None:
        self._store.write([(_FACT.pack(b"f", self._number(source), source.offset, key, at), meaning)])

    def _number(self, source: Source) -> int:
        return self._numbers.setdefault(source[:2], len(self._numbers))

    def _facts(
        self, lines: Iterator[tuple[int, audit.Line]], place: TopicPartition, bounds: tuple[str, str]
    ) -> Iterator[tuple[bytes, bytes]]:
        numbers, (since, until) = self._numbers, bounds
        for offset, line in lines:
            kind, index = _KINDS.get(line.outcome, _OTHER), self._indexes.get(line.step or "")
            self.replayed |= line.outcome == "replay"
            kind = _OTHER if kind == _REFUSED and line.step else kind  # a guard's verdict
            if line.rerun or (line.command and not line.key) or (kind in (_PASSED, _SKIPPED) and index is None):
                continue
            when = _BEFORE if line.at < since else _INSIDE if line.at < until else _AFTER
            self.counts[line.outcome] += when == _INSIDE
            source = line.position
            number = numbers.setdefault((source.topic, source.partition), len(numbers))
            if source.offset >= 0:
                at = self.timeline.place(place.partition, offset)
                meaning = _MEANING.pack(kind, when, self._end if kind == _COMPLETED else index or 0, place.partition)
                yield _FACT.pack(b"f", number, source.offset, tag(line.key), at), meaning
                if kind == _COMPLETED and not line.reason and (last := self._lasts.get(line.run)) is not None:
                    meaning = _MEANING.pack(_PASSED, when, last, place.partition)
                    yield _FACT.pack(b"f", number, source.offset, tag(line.key), at + 1), meaning

    def _story(self, story: Story, facts: Iterator[tuple[bytes, bytes]]) -> Story:
        adopted, times = None, dict[int, int]()
        for key, meaning in facts:
            at, (kind, when, index, partition) = int.from_bytes(key[-8:]), _MEANING.unpack(meaning)
            if kind in (_PASSED, _SKIPPED, _COMPLETED) and when != _UNTIMED:
                times[index] = _INSIDE if times.get(index) == _INSIDE else when
                story.recent |= when != _BEFORE
            if kind == _COMPLETED or (kind == _PASSED and index in self._wanted):
                ago = 0 if when == _UNTIMED else self.timeline.repartitions_since(at)
                story.late |= story.partition not in (None, partition) and story.repartitions_ago == ago
                story.partition, story.repartitions_ago = partition, ago
            if kind == _PASSED and index in self._wanted:
                story.passed[self._wanted[index]] = at
            elif kind == _COMPLETED:
                story.completed, story.late = at, story.late or story.completed is not None
            elif kind == _SKIPPED and index in self._wanted:
                story.skipped.append(self._wanted[index])
            elif kind == _STUCK:
                story.set_aside |= bool(story.passed) and not self._pipeline.blocks
            elif kind == _REDRIVEN:
                story.late = True
            elif kind == _REFUSED:
                story.refused = True
            elif kind == _ADOPTED:
                adopted = when
            elif kind == _OPEN:
                story.recent = True
        if adopted is not None and not story.accepted:
            story.completed, story.recent, times = 0, adopted != _BEFORE, {0: adopted}
        if _INSIDE in times.values():
            story.inside = [name for index, name in self._wanted.items() if self._time(index, times) == _INSIDE]
        return story

    def _time(self, index: int, times: dict[int, int]) -> int:
        """A step has one time, whatever others are wanted, so windows that meet do not share it.

        It has no record if it is new, its `when` did not hold, or Kafka lost that. Then it goes by when the event got
        to it, which the record before says. For the last step that is the `completed`.
        """
        if index in times:
            return times[index]
        if index + 1 == self._end and self._end in times:
            return times[self._end]
        return times[max((each for each in times if each < index), default=min(times))]
