"""What became of a replay's own events, from the audit topic and the `open` changelog. Live ones are left out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from semel.core.event import Source
from semel.core.settings import Settings
from semel.ledger.formats import ASIDE, ENTRY, STUCK, Entry
from semel.log import LATEST, Log, Record, TopicPartition, read_until
from semel.operations.audit import AuditRecord, parse_record
from semel.operations.ledgers import places_of, snapshots
from semel.operations.rehearsal import VERDICTS
from semel.operations.selection import Key
from semel.pipeline.pipeline import Pipeline

_LANE = slice(17)  # of an entry's ledger key. One that was set aside has this to itself
_AT_ONCE = 1 << 18  # offsets
_ENDS = frozenset({"completed", "skipped", "discard", "forget"})


class StepOutcome(NamedTuple):
    done: int  # events for which a call succeeded
    stopped: dict[str, int]  # events that were `failed`, `in_doubt`, `held` or `skipped` there


@dataclass(frozen=True)
class Outcome:
    verdicts: dict[str, int]
    steps: dict[str, StepOutcome]
    waiting: int  # its events that have neither ended nor got stuck
    moving: int  # of those, the ones that wait for no person and for no `delay` or `debounce`

    @property
    def calls(self) -> dict[str, int]:
        """Those that succeeded, by step."""
        return {name: step.done for name, step in self.steps.items()}

    def as_json(self) -> dict[str, Any]:
        steps = [{"step": name} | step._asdict() for name, step in self.steps.items()]
        return {"verdicts": self.verdicts, "steps": steps, "waiting": self.waiting}


class Scope(NamedTuple):
    """Which source records are a replay's."""

    read: Mapping[TopicPartition, range]
    #: From a ledger partition and a place, the offset from which a new event is one that came live.
    live_from: Callable[[int, TopicPartition], int]


class _Open(NamedTuple):
    name: Key  # as the audit shows it
    source: Source
    stuck: bool
    due: float  # when the wait for its step ends
    past_the_last: bool  # step


class Tally:
    """Make one with `begin`, just before the replay starts."""

    def __init__(self, settings: Settings, pipeline: Pipeline, now: Callable[[], float]) -> None:
        self._settings = settings
        self._pipeline = pipeline
        self._now = now
        self._waits = {name: stage.wait for stage in pipeline.stages for name in stage.names if stage.wait}
        self._names = pipeline.present_names
        self._last = pipeline.stages[-1] if pipeline.stages else None
        self._read: dict[TopicPartition, int] = {}  # how far each changelog and each audit partition has been
        self._open: defaultdict[int, dict[bytes, _Open]] = defaultdict(dict)
        self._earlier: dict[Key, bytes] = {}  # the events that were open at the start, with their ledger keys
        self._released: dict[bytes, bytes] = {}  # by lane, the first of those that the replay has resumed
        self._spared: set[Key] = set()  # events that will complete with no call of the last step
        self._verdicts: Counter[str] = Counter()
        self._steps: defaultdict[str, Counter[str]] = defaultdict(Counter)
        #: How many audit records have been the replay's.
        self.counted = 0

    @classmethod
    async def begin(cls, log: Log, settings: Settings, pipeline: Pipeline, now: Callable[[], float]) -> Self:
        tally = cls(settings, pipeline, now)
        tally._read = await log.offsets(await places_of(log, settings.open_topic(pipeline.name)), LATEST)
        async for snapshot in snapshots(log, settings, pipeline, tally._brief):
            tally._note_earlier(snapshot.number, snapshot.entries)
        tally._read |= await log.offsets(await places_of(log, settings.audit_topic), LATEST)
        return tally

    async def read(self, log: Log, scope: Scope) -> bool:
        """Some more of what is committed. Returns whether that was all."""
        ends = await log.offsets(self._read, LATEST)
        audits = sum(place.topic == self._settings.audit_topic for place in ends)
        for place, end in ends.items():
            cursor = log.cursor(place, self._read[place])
            async for records in read_until(cursor, min(end, cursor.position + _AT_ONCE // len(ends))):
                if place.topic == self._settings.audit_topic:
                    # After a repartition, several of the ledger's partitions may share one of the audit.
                    self._audited(range(place.partition, len(ends) - audits, audits), records, scope)
                else:
                    self._stored(place.partition, records)
                self._read[place] = cursor.position
        return all(self._read[place] >= end for place, end in ends.items())

    def outcome(self, scope: Scope) -> Outcome:
        """So far."""
        verdicts, waiting, moving, now = Counter(self._verdicts), 0, 0, self._now()
        for number, entries in self._open.items():
            halted: bytes | None = None
            for key, each in sorted(entries.items()):
                halted = key[_LANE] if each.stuck or each.due > now else halted
                if self._owns([number], each.name, each.source, scope):
                    verdicts["run"] += each.name not in self._earlier
                    waiting += not each.stuck
                    moving += key[_LANE] != halted
        steps = {}
        for stage in self._pipeline.stages:
            counts = dict(self._steps[stage.name])
            steps[stage.name] = StepOutcome(counts.pop("step_done", 0), counts)
        return Outcome({verdict: verdicts[verdict] for verdict in VERDICTS}, steps, waiting, moving)

    def _brief(self, entry: Entry) -> _Open | None:
        if entry.rerun:
            return None
        wait = self._waits.get(entry.step or "")
        due = entry.record.timestamp / 1000 + wait if wait else 0
        past = self._last is not None and self._last.name in entry.done
        return _Open(self._settings.audited(entry.key), entry.source, entry.stuck, due, past)

    def _note_earlier(self, number: int, entries: dict[bytes, _Open]) -> None:
        self._open[number] = entries
        for key, each in entries.items():
            self._earlier[each.name] = key
            if each.past_the_last:
                self._spared.add(each.name)

    def _stored(self, number: int, records: Sequence[Record]) -> None:
        for key, value in {record.key: record.value for record in records}.items():
            if key and key.startswith((ENTRY, ASIDE)):
                if brief := value and self._brief(Entry.decode(value)):
                    self._open[number][key] = brief
                else:
                    self._open[number].pop(key, None)

    def _audited(self, numbers: Sequence[int], records: Sequence[Record], scope: Scope) -> None:
        for record in records:
            line = parse_record(record.value)
            if line and line.get("pipeline") == self._pipeline.name and line.get("source") and "rerun" not in line:
                self._note(numbers, line, scope)

    def _note(self, numbers: Sequence[int], line: AuditRecord, scope: Scope) -> None:
        outcome, step, name, source = (
            line["outcome"],
            line.get("step", ""),
            tuple(line["key"]),
            Source(**line["source"]),
        )
        if outcome == "retrying" and "error" not in line:
            outcome = "resumed"
        if outcome == "resumed" or (outcome in VERDICTS and not step and "command" not in line):
            if source.offset in scope.read.get(TopicPartition(*source[:2]), ()):
                self._verdicts[outcome] += 1
                self.counted += 1
                if outcome == "resumed" and (key := self._earlier.get(name)):
                    self._released[key[_LANE]] = min(key, self._released.get(key[_LANE], key))
            return
        if self._owns(numbers, name, source, scope):
            self._count(line, self._names.get(step) or step, name)
        if outcome in _ENDS:
            self._earlier.pop(name, None)
            self._spared.discard(name)

    def _count(self, line: AuditRecord, step: str, name: Key) -> None:
        outcome, last = line["outcome"], self._last
        self.counted += outcome != "retrying"
        if outcome in _ENDS and name not in self._earlier:
            self._verdicts["run"] += 1
        if outcome in STUCK or outcome in ("step_done", "skipped"):
            self._steps[step][outcome] += 1
        elif last is None or last.step.kind != "idempotent":
            return
        elif outcome == "step_skipped" and step == last.name:
            self._spared.add(name)
        elif outcome == "completed" and name not in self._spared and "reason" not in line:
            self._steps[last.name]["step_done"] += 1  # which has no record of its own

    def _owns(self, numbers: Sequence[int], name: Key, source: Source, scope: Scope) -> bool:
        """`numbers` are the ledger partitions that the event may be of."""
        if key := self._earlier.get(name):
            return key[_LANE] in self._released and key >= self._released[key[_LANE]]
        place = TopicPartition(*source[:2])
        is_read = source.offset in scope.read.get(place, ())
        return is_read and all(source.offset < scope.live_from(number, place) for number in numbers)
