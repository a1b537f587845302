"""An event that has bookkeeping of its own, because it is called alone, waits, has failed or must be stored."""

from asyncio import TimerHandle
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import repeat
from typing import Any

from semel.core import keys
from semel.core.errors import Invalid, within
from semel.core.event import Source
from semel.engine.decode.batch import OVERHEAD, Batch
from semel.engine.event import Delivery, Name, Origin, Past
from semel.ledger.formats import Claim, Entry, Parked, Rerun
from semel.ledger.ledger import key_ids
from semel.log import Record, TopicPartition, metadata_size

# A job's phases. They are plain numbers because an enum's members are slow to look up.
WAITING = 0  # for the event ahead of it in its lane
QUEUED = 1  # for its step to have room
RUNNING = 2
SLEEPING = 3  # until its next attempt
GONE = 4  # finished, or left to the ledger
DELAYED = 5  # by its step's `delay` or `debounce`, until the next commit parks it
PARKED = 6  # a gap


class Lane:
    """The jobs that run in order. Those numbered from `loaded` up to `end` are in the ledger alone."""

    __slots__ = ("_digest", "aside", "end", "head", "loaded", "marked", "name", "parked", "stop", "tail", "waits")

    def __init__(self, name: Name) -> None:
        self.name = name
        self.head: Job | None = None
        self.tail: Job | None = None
        self.stop: Job | None = None  # the first stuck job; it and those behind it start no step
        self.loaded = self.end = 0
        self.marked = False  # the ledger has a LaneMark for it
        self.parked: tuple[Parked, ...] = ()  # as that has them
        self.waits: str | None = None
        self.aside: str | None = None
        self._digest = b""

    @property
    def digest(self) -> bytes:
        self._digest = self._digest or keys.digest(self.name)
        return self._digest

    @property
    def may_grow(self) -> bool:
        """Whether it has more in the ledger, and no job at its end that has to get on first."""
        return self.loaded < self.end and (self.tail is None or self.tail.phase == PARKED)

    @property
    def first_job(self) -> "Job | None":
        job = self.head
        while job is not None and job.phase == PARKED:
            job = job.behind
        return job

    def __iter__(self) -> "Iterator[Job]":
        """Its jobs and gaps."""
        job = self.head
        while job is not None:
            yield job
            job = job.behind


class Job:
    __slots__ = (
        *("origin", "record", "parsed", "model", "weight", "key", "lane", "id", "fingerprint", "sighted", "results"),
        *("line", "number", "ahead", "behind", "stage", "phase", "entry", "stored", "unused", "exempt"),
        *("alarm", "next_look", "once", "until", "rerun", "called"),
    )
    line: Lane
    number: int  # in its lane
    ahead: "Job | None"
    behind: "Job | None"
    alarm: TimerHandle | None  # while it sleeps or is delayed
    next_look: float | None  # while it sleeps: a time of day, if that is because it waits for another lane
    until: int  # while it is delayed, in milliseconds
    called: float  # when its latest call under a claim began, by the loop's clock
    once: bytes  # the ledger key of its value, while it is queued for a step with `once_per`

    def __init__(
        self,
        origin: Origin,
        record: Record,
        parsed: Any,
        size: int,
        key: Name,
        lane: Name,
        id: bytes,
        mark: bytes,
        model: Any = None,
    ) -> None:
        self.origin = origin
        self.record = record
        self.parsed = parsed
        self.model = model
        self.weight = size + OVERHEAD
        self.key = key
        self.lane = lane
        self.id = id
        self.fingerprint = mark
        self.sighted = record.timestamp  # the latest among its copies, until it has an entry
        self.results: Mapping[str, Any] | None = None  # what steps returned, until it has an entry
        self.stage = 0  # the index of the step that it has yet to pass
        self.phase = WAITING
        self.entry: Entry | None = None  # only once it has more to remember, or a commit finds it unfinished
        self.stored = False
        self.rerun: Rerun | None = None  # as its entry has it
        self.exempt = -1  # a step whose `when` is not asked again, since later events have gone on by that answer
        self.unused: Claim | None = None  # a claim of this process under which no call has been made

    @property
    def source(self) -> Source:
        return Source(self.origin.topic, self.origin.partition, self.record.offset)

    @property
    def event_id(self) -> bytes:
        """A rerun has an `id` of its own."""
        return key_ids([self.key], self.origin.pipeline.key_version)[0] if self.rerun else self.id

    @property
    def attempt(self) -> int:
        entry = self.entry
        return entry.attempts + 1 if entry and entry.step == self.origin.pipeline.stages[self.stage].name else 1

    @property
    def stopped(self) -> bool:
        stop = self.line.stop
        return stop is not None and self.number >= stop.number

    @property
    def under_way(self) -> bool:
        """Whether it gets on by itself."""
        return self.phase in (QUEUED, RUNNING) or (self.phase == SLEEPING and self.next_look is None)

    def past(self) -> Past | None:
        if self.entry is not None:
            return Past(self.attempt, self.entry.key_version, dict(self.entry.done), self.entry.released, self.rerun)
        return Past(1, self.origin.pipeline.key_version, self.results) if self.results else None

    def event(self) -> Delivery:
        return Delivery(self.origin, self.record, self.parsed, self.key, self.lane, self.stage, self.past(), self.model)

    def parse(self) -> None:
        """Read its stored record under the pipeline as it is now. Raises `Invalid`, which then stays in `parsed`."""
        pipeline = self.origin.pipeline
        try:
            self.parsed = pipeline.format.read(self.record)
            if pipeline.model:
                with within("it was accepted when it came, but as it is read back"):
                    self.model = pipeline.validate(self.parsed, self.record.value)
        except Invalid as error:
            self.parsed = error.with_traceback(None)
            raise

    def new_entry(self, now: float) -> Entry:
        version = self.origin.pipeline.key_version
        entry = Entry(self.id, self.key, self.lane, self.source, self.record, self.fingerprint, self.sighted, now)
        entry.key_version, entry.since = version, now
        if self.results:
            entry.done.update(self.results)
        return entry

    def record_progress(self) -> None:
        """Write the steps that it has passed into its entry."""
        if self.stage and self.entry is not None:
            passed = dict.fromkeys(stage.name for stage in self.origin.pipeline.stages[: self.stage])
            self.entry.done = passed | self.entry.done


class Gap(Job):
    """Stands in a lane for its parked events, which are numbered from `number` up to `end`."""

    __slots__ = ("end",)

    def __init__(self, lane: Lane, number: int, stage: int, until: int) -> None:
        self.line, self.lane, self.number, self.end = lane, lane.name, number, number
        self.stage, self.until, self.phase = stage, until, PARKED
        self.entry = self.unused = self.rerun = None


def jobs_of(batch: Batch) -> list[Job]:
    columns = batch.records, batch.values, batch.sizes, batch.keys, batch.lanes, batch.ids
    jobs = list(map(Job, batch.origins, *columns, batch.fingerprints or repeat(b""), batch.models or repeat(None)))
    for job in jobs if batch.stage else ():
        job.stage = batch.stage
    return jobs


def job_of(origin: Origin, entry: Entry) -> Job:
    record, data = entry.record, entry.record.value or b""
    origin, size = origin.at(TopicPartition(*entry.source[:2])), len(data) + metadata_size(record)
    job = Job(origin, record, None, size, entry.key, entry.lane, entry.id, entry.fingerprint)
    job.entry, job.rerun = entry, entry.rerun
    with suppress(Invalid):
        job.parse()
    return job
