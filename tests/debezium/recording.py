"""What real Debezium sent, kept in `recordings/`. `make debezium ARGS=--record` writes them again."""

import functools
import json
import lzma
from pathlib import Path
from typing import NamedTuple

from semel.core.json import loads
from semel.formats.avro.codec import Avro
from semel.formats.debezium.envelope import Debezium

#: JSON with schemas, JSON without, and Avro in Confluent's framing.
FORMATS = ("json", "bare", "avro")

_DIRECTORY = Path(__file__).with_name("recordings")


class Record(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: tuple[tuple[str, bytes | None], ...]


class Stage(NamedTuple):
    #: By table, and then by format. Those of one partition are in its order.
    records: dict[str, dict[str, list[Record]]]
    #: By table, the source's rows once these had been sent.
    rows: dict[str, list[dict[str, str | None]]]


class Recording(NamedTuple):
    stages: dict[str, Stage]
    #: The Avro schemas, by id, as a registry gives them.
    schemas: dict[int, dict]

    def records(self, table, format):
        return [record for stage in self.stages.values() for record in stage.records[table][format]]


def save(name, recording):
    # Latin-1 keeps bytes as they are, so that they compress.
    text = json.dumps(recording, default=lambda data: data.decode("latin-1"), ensure_ascii=False)
    (_DIRECTORY / f"{name}.json.xz").write_bytes(lzma.compress(text.encode(), preset=8 | lzma.PRESET_EXTREME))


@functools.cache
def load(name):
    stages, schemas = json.loads(lzma.decompress((_DIRECTORY / f"{name}.json.xz").read_bytes()))
    stages = {
        title: Stage({table: _records(formats) for table, formats in records.items()}, rows)
        for title, (records, rows) in stages.items()
    }
    return Recording(stages, {int(id): schema for id, schema in schemas.items()})


def _records(formats):
    return {
        format: [
            Record(_bytes(key), _bytes(value), tuple((name, _bytes(data)) for name, data in headers))
            for key, value, headers in records
        ]
        for format, records in formats.items()
    }


def _bytes(text):
    return None if text is None else text.encode("latin-1")


def changes(recording, table, format, **options):
    """What a pipeline with the envelope reads from a table's records, less the tombstones."""
    read = reader(recording, format, **options)
    return [read(record) for record in recording.records(table, format) if record.value is not None]


def reader(recording, format, **options):
    codecs = {}

    def part(data):
        if data is None or format != "avro":
            return data and loads(data), None
        if (id := int.from_bytes(data[1:5])) not in codecs:
            codecs[id] = Avro.from_registry(recording.schemas[id]["schema"], [])
        return codecs[id].read(data[5:]), codecs[id]

    return lambda record: Debezium(**options).open(*part(record.value), *part(record.key), record.headers)
