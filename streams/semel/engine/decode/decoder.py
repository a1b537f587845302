"""Read records as events: parse them, apply the pipeline's `when`, and find their keys and lanes.

Where the registry or one of the pipeline's functions meets an outage, no record is refused: `CannotRead` is raised.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256
from itertools import compress, repeat
from operator import not_
from typing import Any, NamedTuple, TypeVar

from semel.core import keys
from semel.core.canonical import canonical, canonical_rows
from semel.core.columns import Columns, look_up
from semel.core.errors import Invalid
from semel.core.expressions import dialect_row
from semel.core.json import loads_ahead
from semel.core.peek import peeker
from semel.core.standard import Stored
from semel.engine.decode import splitting
from semel.engine.decode.batch import OVERHEAD, Batch
from semel.engine.event import Delivery, Name, Origin
from semel.engine.outages import Fetching, raise_if_outage
from semel.formats.records import RecordFormat
from semel.formats.registry.waiting import waited
from semel.ledger.erasures import Erased
from semel.ledger.ledger import key_ids
from semel.log import CHUNK, Record, metadata_size
from semel.pipeline.pipeline import Pipeline

T = TypeVar("T")

MAX_METADATA = 256 << 10
_TOMBSTONE = " But a tombstone has no fields: use kafka_key() or position()."


class Refusal(NamedTuple):
    """A record that ends before the ledger is asked."""

    origin: Origin
    record: Record
    outcome: str
    reason: str
    key: Name = ()
    lane: Name = ()
    error: Invalid | None = None


class Decoder:
    def __init__(self, pipeline: Pipeline, max_event_size: int, app: str = "", *, blocks: bool = True) -> None:
        """One that `blocks` waits for a schema that is on its way. Any other raises `Fetching`."""
        self._pipeline = pipeline
        self._blocks = blocks
        self._limit = max_event_size
        self._key = keys.Key(pipeline.key, "key")
        self._lane = keys.Key(pipeline.order_by, "order_by") if pipeline.order_by else None
        self._paths = tuple(part.path for part in pipeline.order_by or pipeline.key)
        self._peek = peeker(self._paths) if pipeline.format.is_json else None
        self._may_peek = all(self._paths) and not (pipeline.when or pipeline.format.key or pipeline.format.envelope)
        self._peek_keys = peeker([part.path for part in pipeline.key]) if self._peek and self._may_peek else None
        expressions = [*pipeline.key, *pipeline.order_by, *pipeline.compare, pipeline.when, pipeline.split]
        #: Whether it calls a user's function or a registry, and so may raise `CannotRead`.
        self.may_wait = pipeline.source_format.may_wait or any(e and e.is_function for e in expressions)
        #: For records that are not from Kafka.
        self.origin = Origin(pipeline.topics[0], 0, app, pipeline)
        self._compared = dialect_row(pipeline.compare, Stored)
        # Fingerprints start with this, so that those made under another `compare` are not held against ours.
        self._tag = keys.digest(("", *(part.definition for part in pipeline.compare)))[:2]

    def events(self, records: Sequence[Record], origin: Origin | None = None) -> tuple[Batch, list[Refusal]]:
        """`split`, then `keyed`."""
        items, unsplit = self.split(origin or self.origin, records)
        batch, refusals = self.keyed([origin or self.origin] * len(items), items)
        return batch, unsplit + refusals

    def split(self, origin: Origin, records: Sequence[Record]) -> tuple[Sequence[Record], list[Refusal]]:
        """The events in source records: the records themselves, unless the pipeline has `split`."""
        pipeline = self._pipeline
        if pipeline.split is None:
            return records, []
        events: list[Record] = []
        refusals = []
        read = self._reading(pipeline.source_format)
        for record in records:
            if record.value is None:
                events.append(record)
                continue
            try:
                size = len(record.value)
                if size > self._limit:
                    raise _too_large(size, self._limit)
                event = Delivery(origin, record, read(record))
                _checked_metadata_size(record)
                if found := splitting.items(event, pipeline.split):
                    events += found
                else:
                    refusals.append(Refusal(origin, record, "skipped", f'split: "{pipeline.split.text}" is empty'))
            except Invalid as error:
                refusals.append(_invalid(origin, record, error))
        return events, refusals

    def keyed(self, origins: Sequence[Origin], records: Sequence[Record]) -> tuple[Batch, list[Refusal]]:
        """The events that have a key and a lane, and what was refused."""
        refusals: list[Refusal] = []
        return self._keyed(self._wanted(origins, records, refusals), refusals), _in_order(refusals)

    def route(
        self, origin: Origin, records: Sequence[Record], partitions: int, erased: Erased | None = None
    ) -> tuple[list[list[Record]], list[Refusal]]:
        """The records for each ledger partition, and what is refused. Where lanes are plain, keys wait till there."""
        pipeline = self._pipeline
        routed: list[list[Record]] = [[] for _ in range(partitions)]
        refusals: list[Refusal] = []
        for start in range(0, len(records), CHUNK):
            some = records[start : start + CHUNK]
            lanes: Sequence[Name] | None = self._peeked(some)
            if not lanes:
                batch = self._wanted([origin] * len(some), some, refusals)
                if not (lanes := _plain(look_up(pipeline.order_by or pipeline.key, batch.values))):
                    batch = self._keyed(batch, refusals)
                    lanes = batch.lanes
                some = batch.records
            digests = keys.digests(lanes)
            if erased and (gone := self._erased(origin, some, digests, erased)):
                refusals += [Refusal(origin, record, "erased", "") for record in some if id(record) in gone]
                staying = [id(record) not in gone for record in some]
                some, digests = list(compress(some, staying)), list(compress(digests, staying))
            for record, home in zip(some, map(keys.partition_of, digests, repeat(partitions)), strict=True):
                routed[home].append(record)
        return routed, _in_order(refusals)

    def identify(self, batch: Batch) -> tuple[Batch, list[Refusal]]:
        """Give events their ids and fingerprints too. Routing needs neither."""
        pipeline, refusals = self._pipeline, list[Refusal]()
        batch.ids = key_ids(batch.keys, pipeline.key_version)
        if pipeline.compare:
            batch, forms = self._compared_forms(batch, refusals)
            batch.fingerprints = [self._tag + sha256(form).digest()[:10] for form in forms]
        return batch, refusals

    def names(self, origin: Origin, record: Record) -> tuple[Name, Name]:
        """An event's key and lane, whatever `when` says. Each is empty if it cannot be read."""
        batch = self._parsed([origin], [record], [])
        key, lane = (_named(batch, each, [])[1] if batch else [] for each in (self._key, self._lane or self._key))
        return key[0] if key else (), lane[0] if lane else ()

    def _erased(self, origin: Origin, records: Sequence[Record], lanes: list[bytes], erased: Erased) -> set[int]:
        """The `id` of each record that must stay out of the lane topic. Most are cleared by their lanes alone."""
        suspects: Sequence[Record] = []
        if erased.may_have_any(records) or (erased.homeless and not self._has_no_erased_key(records, erased)):
            suspects = records
        elif erased.watches(lanes):
            suspects = [record for record, lane in zip(records, lanes, strict=True) if erased.watches([lane])]
        if not suspects:
            return set()
        batch, refusals = self.keyed([origin] * len(suspects), suspects)
        named = [*zip(batch.keys, batch.lanes, batch.records, strict=True)]
        named += [(*self.names(origin, each.record), each.record) for each in refusals]
        return {id(record) for key, lane, record in named if erased.covers(key, lane, record)}

    def _has_no_erased_key(self, records: Sequence[Record], erased: Erased) -> bool:
        """False too if that cannot be told without parsing."""
        names = _plain(self._peek_keys([record.value or b"" for record in records])) if self._peek_keys else None
        return names is not None and not erased.has_any(names)

    def _keyed(self, batch: Batch, refusals: list[Refusal]) -> Batch:
        batch, batch.keys = _named(batch, self._key, refusals)
        if self._lane is None:
            batch.lanes = batch.keys
        else:
            batch, batch.lanes = _named(batch, self._lane, refusals)
        return batch

    def _compared_forms(self, batch: Batch, refusals: list[Refusal]) -> tuple[Batch, list[bytes]]:
        pipeline = self._pipeline
        if pipeline.format.is_json and not self.may_wait and (columns := look_up(pipeline.compare, batch.values)):
            with suppress(Invalid):
                return batch, canonical_rows(list(zip(*columns, strict=True)))
        return _sifted(batch, lambda event: canonical(list(self._compared(event))), batch, refusals)

    def _peeked(self, records: Sequence[Record]) -> list[Name] | None:
        """The records' lanes, if all can be told without parsing. A fault elsewhere in one is refused later."""
        if not self._may_peek:
            return None
        datas: list[Any] = [record.value for record in records]
        if not all(datas) or max(map(len, datas)) > self._limit:
            return None
        if max(map(metadata_size, compress(records, _heavy(records))), default=0) > MAX_METADATA:
            return None
        if self._peek:
            return _plain(self._peek(datas))
        pipeline = self._pipeline
        with suppress(Invalid):  # reading them in full tells a fault from an outage
            if values := pipeline.format.value.skim(records, self._paths):
                return _plain(look_up(pipeline.order_by or pipeline.key, values))
        return None

    def _wanted(self, origins: Sequence[Origin], records: Sequence[Record], refusals: list[Refusal]) -> Batch:
        """The records that can be parsed, and that the pipeline's `when` lets through."""
        batch = self._parsed(origins, records, refusals)
        if (when := self._pipeline.when) is None:
            return batch
        batch, holds = _sifted(batch, when.holds, batch, refusals)
        unwanted = compress(zip(batch.origins, batch.records, strict=True), map(not_, holds))
        refusals += [Refusal(*each, "skipped", f"when: {when.text}") for each in unwanted]
        return batch.only(list(compress(range(len(batch)), holds)))

    def _parsed(self, origins: Sequence[Origin], records: Sequence[Record], refusals: list[Refusal]) -> Batch:
        format, limit = self._pipeline.format, self._limit
        datas: list[Any] = [record.value for record in records]
        sizes = list(map(len, datas)) if all(datas) else [len(data or b"") for data in datas]
        ahead = loads_ahead(datas) if format.is_json and 0 < min(sizes, default=0) <= max(sizes) <= limit else []
        heavy = _heavy(records)
        if len(ahead) == len(records) and not any(heavy):
            return Batch(origins, list(records), ahead, sizes)
        values, kept = ahead + [None] * (len(records) - len(ahead)), []
        read, fetching = self._reading(format), None
        for index, (record, data) in enumerate(zip(records, datas, strict=True)):
            try:
                if data is None and not self._pipeline.delivers_tombstones:
                    refusals.append(Refusal(origins[index], record, "skipped", "a tombstone"))
                    continue
                if sizes[index] > limit:
                    raise _too_large(sizes[index], limit)
                if heavy[index]:
                    sizes[index] += _checked_metadata_size(record)
                if index >= len(ahead):
                    values[index] = read(record)
                kept.append(index)
            except Invalid as error:
                try:
                    refusals.append(_invalid(origins[index], record, error))
                except Fetching as wait:  # reading on asks for the other records' schemas meanwhile
                    fetching = wait
        if fetching:
            raise fetching
        return Batch(origins, list(records), values, sizes).only(kept)

    def _reading(self, format: RecordFormat) -> Callable[[Record], Any]:
        return (
            (lambda record: waited(partial(format.read, record))) if self._blocks and format.may_wait else format.read
        )


def _heavy(records: Sequence[Record]) -> list[object]:
    """For each record, whether its key and headers are worth weighing."""
    return [record.headers or len(record.key or b"") > OVERHEAD for record in records]


def _named(batch: Batch, key: keys.Key, refusals: list[Refusal]) -> tuple[Batch, list[Name]]:
    if names := _plain(look_up(key.expressions, batch.values)):
        return batch, names
    batch, rows = _sifted(batch, key.values, batch, refusals)
    names = _plain(list(zip(*rows, strict=True)))
    return (batch, names) if names else _sifted(batch, key.parts, rows, refusals)


def _plain(columns: Columns | None) -> list[Name] | None:
    return keys.plain_parts(columns) if columns else None


def _sifted(
    batch: Batch, function: Callable[[Any], T], inputs: Iterable[Any], refusals: list[Refusal]
) -> tuple[Batch, list[T]]:
    """The events for whose `inputs` the function does not raise `Invalid`, and its results."""
    kept, results = [], []
    for index, each in enumerate(inputs):
        try:
            results.append(function(each))
            kept.append(index)
        except Invalid as error:
            key, lane = (column[index] if column else () for column in (batch.keys, batch.lanes))
            refusals.append(_invalid(batch.origins[index], batch.records[index], error, key, lane))
    return batch.only(kept), results


def _invalid(origin: Origin, record: Record, error: Invalid, key: Name = (), lane: Name = ()) -> Refusal:
    raise_if_outage(error)
    advice = _TOMBSTONE if record.value is None and not key and "Kafka key" not in str(error) else ""
    return Refusal(origin, record, "invalid", f"{error}{advice}", key, lane, error)


def _in_order(refusals: list[Refusal]) -> list[Refusal]:
    return sorted(refusals, key=lambda refusal: refusal.record.offset)


def conflicts(earlier: bytes, later: bytes) -> bool:
    """Whether two fingerprints of one key show different content."""
    return earlier != later and earlier[:2] == later[:2]


def _too_large(size: int, limit: int) -> Invalid:
    return Invalid(f"it is {size} bytes, past the limit of {limit}. Raise max_event_size.")


def _checked_metadata_size(record: Record) -> int:
    size = metadata_size(record)
    if size > MAX_METADATA:
        raise Invalid(f"its Kafka key and headers are {size} bytes, past the limit of 256 KiB.")
    return size
