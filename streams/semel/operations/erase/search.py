"""Find a subject's events in the source, the dead letters and the ledger.

The ledger does not know which lane a finished key was in. So the keys are looked for now, while their records are
there, or a late copy could not be told from a new event once its key has expired.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from semel.core import keys
from semel.core.errors import SemelError
from semel.core.event import Source
from semel.core.settings import Settings
from semel.engine import Decoder, item_of, open_letter
from semel.ledger.erasures import CLOCK_MARGIN, Erasure, digest_with_headers, record_digest
from semel.ledger.formats import Entry
from semel.log import CHUNK, EARLIEST, LATEST, Log, Record, TopicPartition, read_until
from semel.operations.copies import OnProgress
from semel.operations.dead_letters.letter import Audited, audited
from semel.operations.erase.subject import Subject
from semel.operations.ledgers import Snapshot, places_of, snapshots
from semel.operations.repair.progress import RepairWatch
from semel.operations.selection import Key
from semel.pipeline.pipeline import Pipeline

#: The digests in one control record, which stays well below any broker's default limit.
_AT_ONCE = 8192


@dataclass
class Findings:
    """Digests, but for the counts and positions."""

    keys: set[bytes] = field(default_factory=set)
    records: set[bytes] = field(default_factory=set)
    homes: set[bytes] = field(default_factory=set)
    unreadable: set[bytes] = field(default_factory=set)  # those of the records that only mention the subject
    unsure: set[Source] = field(default_factory=set)  # records that may mention it by chance, and stay
    letters: int = 0
    open: Counter[str] = field(default_factory=Counter)  # by status
    in_doubt: list[tuple[Source, str | None]] = field(default_factory=list)  # with their steps
    partitions: int = 0
    repairing: bool = False

    def erasures(self, subject: Subject, at: float, key_version: int) -> Iterator[Erasure]:
        """The lanes come last, because an owner looks through them for the events that the other marks name."""
        named = {*keys.digests([*subject.values])}
        lanes, missed = named if subject.by_lane else set(), named - self.keys if subject.by_key else set()
        kinds = {"keys": self.keys | missed, "records": self.records, "homes": self.homes - lanes, "lanes": lanes}
        marks = [(kind, digest) for kind, digests in kinds.items() for digest in sorted(digests)]
        for start in range(0, len(marks), _AT_ONCE):
            rows = (b"".join(digest for of, digest in marks[start : start + _AT_ONCE] if of == kind) for kind in kinds)
            some_keys, records, homes, some_lanes = rows
            homeless = bool(missed) and not subject.by_lane
            yield Erasure(int(at * 1000), key_version, some_keys, records, some_lanes, homes, homeless)


class Search:
    def __init__(self, log: Log, settings: Settings, pipeline: Pipeline, subject: Subject, told: OnProgress) -> None:
        self._log = log
        self._settings = settings
        self._pipeline = pipeline
        self._subject = subject
        self._told = told
        self._decoder = Decoder(pipeline.without_when(), settings.max_event_size, settings.name)
        self._found = Findings()
        self._audited = {*map(settings.audited, subject.values)} if subject.by_key else set[Key]()

    async def run(self, since: float | None, now: float) -> Findings:
        log, found = self._log, self._found
        sources = [place for topic in self._pipeline.topics for place in await places_of(log, topic)]
        start = EARLIEST if since is None else max(0, min(int(since * 1000), int(now * 1000) - 2 * CLOCK_MARGIN))
        if not await places_of(log, self._settings.open_topic(self._pipeline.name)):
            raise SemelError(f'no worker has run the pipeline "{self._pipeline.name}" on this broker. Start one first.')
        ends = await self._read("Searching the source", await log.offsets(sources, start), self._in_source)
        await self._in_ledger()
        found.repairing = any(
            each.ended is None for each in await RepairWatch(self._settings, self._pipeline).read(log, now)
        )
        letters = await log.offsets(await places_of(log, self._settings.dead_letter_topic), EARLIEST)
        await self._read("Searching the dead letters", letters, self._in_letters)
        await self._read("Searching what has come meanwhile", ends, self._in_source)
        return found

    async def _read(
        self, doing: str, starts: Mapping[TopicPartition, int], look: Callable[[TopicPartition, list[Record]], None]
    ) -> dict[TopicPartition, int]:
        ends = await self._log.offsets(starts, LATEST)
        done, total = 0, sum(ends[place] - start for place, start in starts.items())
        for place, start in starts.items():
            [first] = (await self._log.offsets([place], EARLIEST)).values()  # retention goes on meanwhile
            cursor = self._log.cursor(place, max(start, first))
            async for records in read_until(cursor, ends[place]):
                for index in range(0, len(records), CHUNK):
                    look(place, records[index : index + CHUNK])
                self._told(doing, done + min(cursor.position, ends[place]) - start, total)
                await asyncio.sleep(0)
            done += ends[place] - start
        return ends

    def _in_source(self, place: TopicPartition, records: Sequence[Record]) -> None:
        subject = self._subject
        batch, refusals = self._decoder.events(records, self._decoder.origin.at(place))
        if not subject.values.isdisjoint(names := batch.keys if subject.by_key else batch.lanes):
            for name, key, lane in zip(names, batch.keys, batch.lanes, strict=True):
                if name in subject.values:
                    self._add(key, lane)
        for refusal in refusals:
            if refusal.outcome == "invalid":
                self._in_refused(place, refusal.record)

    def _in_letters(self, _: TopicPartition, letters: Sequence[Record]) -> None:
        for letter in letters:
            opened = open_letter(letter)
            if opened is None or (audit := audited(opened.audit)) is None or audit.pipeline != self._pipeline.name:
                continue
            source, known = audit.source, audit.key in self._audited
            if opened.omitted:
                self._found.letters += known
                continue
            record = Record(source.offset, opened.timestamp or -1, letter.key, letter.value, opened.headers)
            place = TopicPartition(source.topic, source.partition)
            self._found.letters += self._in_refused(place, record, audit) or known

    def _in_refused(self, place: TopicPartition, record: Record, letter: Audited | None = None) -> bool:
        """Returns whether it is the subject's. `letter` is its dead letter's audit record."""
        found, subject = self._found, self._subject
        whole = self._pipeline.split and item_of(record) is None
        key, lane = ((), ()) if whole else self._decoder.names(self._decoder.origin.at(place), record)
        if not ((named := subject.named_by(key, lane)) or (named is None and subject.mentioned_in(record))):
            return False
        if not (named or subject.owns_unreadable(record)):
            found.unsure.add(Source(*place, record.offset))
            return False
        in_bytes = subject.mentioned_in(Record(record.offset, record.timestamp, record.key, record.value, ()))
        digest = record_digest(record) if in_bytes else digest_with_headers(record)
        if not named:
            found.unreadable.add(digest)
        if not (named and letter and key and letter.key == self._settings.audited(key)):  # or else its key tells it
            found.records.add(digest)
        self._add(key if named or (letter and letter.outcome != "invalid") else (), lane)
        return True

    async def _in_ledger(self) -> None:
        def theirs(entry: Entry) -> tuple[Key, Key, str | None, Source, str | None] | None:
            named = self._subject.named_by(entry.key, entry.lane)
            status = entry.status if entry.stuck or not entry.rerun else None  # a rerun is no further event
            return (entry.key, entry.lane, status, entry.source, entry.step) if named else None

        found = self._found
        total = len(await places_of(self._log, self._settings.open_topic(self._pipeline.name)))
        async for snapshot in snapshots(self._log, self._settings, self._pipeline, theirs):
            self._check_heeded(snapshot)
            found.partitions += 1
            self._told("Searching the open events", found.partitions, total)
            for key, lane, status, source, step in snapshot.entries.values():
                self._add(key, lane)
                found.open.update(filter(None, [status]))
                if status == "in_doubt":
                    found.in_doubt.append((source, step))

    def _check_heeded(self, snapshot: Snapshot[Any]) -> None:
        """A new ledger heeds no earlier command, and an earlier release no erasure."""
        name = f'partition {snapshot.number} of "{self._pipeline.name}"'
        if snapshot.manifest is None:
            raise SemelError(f"no worker has run {name} on this broker. Start one first.")
        if snapshot.predates_erasing:
            raise SemelError(
                f"{name} was last run by an earlier release, which cannot erase. Upgrade the workers first."
            )

    def _add(self, key: Key, lane: Key) -> None:
        if key:
            self._found.keys.add(keys.digest(key))
            self._audited.add(self._settings.audited(key))
        if lane:
            self._found.homes.add(keys.digest(lane))
