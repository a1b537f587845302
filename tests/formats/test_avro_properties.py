"""Random schemas, values and bytes, from fixed seeds."""

import copy
import random
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from io import BytesIO
from itertools import count
from uuid import UUID

import fastavro
import pytest

from semel.core.errors import ConfigError, Invalid
from semel.core.json import loads
from semel.formats.readable import readable_json
from tests.formats.avro_samples import AN_ORDER, ORDER, array, avro, decimal, fixed, logical, mapping, record

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
ODD = [None, True, -1, 2**70, 1.5, float("nan"), "", "null", "77", "\ud800", b"", [], [[]], {}, {"type": 1}, {1: 2}]
#: Those that fastavro does not know.
NEWER = record(
    a=logical("bytes", "big-decimal"),
    b=logical(fixed(12), "duration"),
    c=logical("long", "timestamp-nanos"),
    d=logical(fixed(16, "Id"), "uuid"),
)
A_NEWER = {"a": Decimal("1.5"), "b": "P1M2DT3S", "c": "2026-01-15T10:00:00.000000001Z", "d": UUID(int=5)}


class Sampler(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self._names = (f"name{number}" for number in count())

    def whole(self, bits):
        return self.getrandbits(self.randrange(bits)) ^ -self.getrandbits(1)

    def text(self):
        return "".join(self.choices("a\0é€\N{SHORTCAKE}", k=self.choice([0, 1, 5, 63, 64, 200])))

    def scalar(self):
        """A type, and what makes its values."""
        name, symbols = next(self._names), [f"s{number}" for number in range(self.choice([1, 3, 70]))]
        return self.choice(
            [
                ("boolean", lambda: self.random() < 0.5),
                ("int", lambda: self.whole(32)),
                ("long", lambda: self.whole(64)),
                ("float", lambda: self.whole(12) / 4),
                ("double", lambda: self.random() * 10.0 ** self.randint(-300, 300)),
                ("string", self.text),
                ("bytes", lambda: self.text().encode()),
                (fixed(3, name), lambda: self.randbytes(3)),
                ({"type": "enum", "name": name, "symbols": symbols}, lambda: self.choice(symbols)),
                (decimal(40, 7), lambda: Decimal(f"{self.whole(130)}e-7")),
                (decimal(18, 0, fixed(8, name)), lambda: Decimal(self.whole(59))),
                (logical("string", "uuid"), lambda: UUID(int=self.getrandbits(128))),
                (logical("int", "date"), lambda: date.fromordinal(self.randint(1, date.max.toordinal()))),
                (logical("long", "time-micros"), lambda: time(*map(self.randrange, (24, 60, 60, 10**6)))),
                (logical("long", "timestamp-micros"), lambda: EPOCH + timedelta(microseconds=self.whole(56))),
            ]
        )

    def type(self, depth):
        kind = self.choice(["scalar", "optional", "array", "map", "record"]) if depth else "scalar"
        if kind in ("scalar", "record"):
            return self.scalar() if kind == "scalar" else self.record(depth - 1)
        inner, make = self.type(depth - 1)
        if kind == "array":
            return array(inner), lambda: [make() for _ in range(self.randrange(4))]
        if kind == "map":
            return mapping(inner), lambda: {self.text(): make() for _ in range(self.randrange(4))}
        branches = inner if isinstance(inner, list) else self.sample(["null", inner], 2)
        return branches, lambda: self.choice([None, make()])

    def record(self, depth):
        fields = {f"f{number}": self.type(depth) for number in range(self.randrange(6))}
        schema = record(next(self._names), **{name: type for name, (type, _) in fields.items()})
        return schema, lambda: {name: make() for name, (_, make) in fields.items()}

    def damaged(self, data):
        at = self.randint(0, len(data))
        patch = self.choice([self.randbytes(1), self.randbytes(4), b"\xff" * 9 + b"\1", b""])
        return data[:at] + patch + data[at + self.choice([0, len(patch), 1]) :]

    def spoiled(self, value):
        """With one part, at any depth, replaced."""
        if not (value and isinstance(value, dict | list)) or self.random() < 0.1:
            return self.choice([*ODD, *AN_ORDER.values()])
        value, place = copy.copy(value), self.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[place] = self.spoiled(value[place])
        return value


def paths_in(value, path=()):
    for name, member in value.items() if isinstance(value, dict) else ():
        yield (*path, name), member
        yield from paths_in(member, (*path, name))


@pytest.mark.parametrize("seed", range(4))
def test_values_survive_and_fastavro_agrees_on_their_bytes(seed):
    sampler = Sampler(seed)
    for _ in range(100):
        schema, make = sampler.record(3)
        codec = avro(schema)
        for value in (make() for _ in range(5)):
            fastavro.schemaless_writer(theirs := BytesIO(), schema, value)
            assert repr(codec.read(theirs.getvalue())) == repr(value)
            assert fastavro.schemaless_reader(BytesIO(ours := codec.write(value)), schema) == value
            assert codec.write(loads(readable_json(value))) == ours


def test_skimming_finds_what_reading_does():
    sampler, compared = Sampler(0), 0
    for _ in range(300):
        schema, make = sampler.record(3)
        codec, members = avro(schema), dict(paths_in(value := make()))
        paths = tuple(sampler.sample(list(members), min(len(members), sampler.randint(1, 3))))
        found = dict(paths_in(codec.skimmer(paths)(codec.write(value))))
        assert [repr(found[path]) for path in paths] == [repr(members[path]) for path in paths]
        compared += len(paths)
    assert compared > 300


@pytest.mark.parametrize("seed", range(4))
def test_damaged_bytes_are_invalid_or_a_value_that_can_be_written(seed):
    sampler, outcomes = Sampler(seed), set()
    samples = [(schema, make()) for schema, make in (sampler.record(3) for _ in range(40))]
    for schema, value in [*samples, *[(ORDER, AN_ORDER), (NEWER, A_NEWER)] * 10]:
        codec = avro(schema)
        for data in map(sampler.damaged, [codec.write(value)] * 50):
            with suppress(Invalid):
                codec.skimmer((("f2", "f1"), ("due",)))(data)
            try:
                read = codec.read(data)
            except Invalid:
                outcomes.add("invalid")
                continue
            try:
                assert repr(codec.read(codec.write(read))) == repr(read)
                outcomes.add("read")
            except Invalid as error:
                assert "precision" in str(error)  # which reading does not hold against a decimal
    assert outcomes == {"invalid", "read"}


def test_writing_anything_raises_nothing_but_invalid():
    sampler, refused = Sampler(0), 0
    for codec, value in [(avro(ORDER), AN_ORDER), (avro(NEWER), A_NEWER)] * 1500:
        try:
            data = codec.write(sampler.spoiled(value))
        except Invalid:
            refused += 1
        else:
            codec.read(data)
    assert 1500 < refused < 3000


def test_a_damaged_schema_raises_nothing_but_config_error():
    sampler, refused = Sampler(0), 0
    for schema in [ORDER, NEWER] * 400:
        with suppress(Invalid):
            try:
                avro(loads(readable_json(sampler.spoiled(schema)))).read(bytes(40))
            except ConfigError:
                refused += 1
    assert refused > 300
