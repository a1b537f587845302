"""Confluent's wire format: which schema a record has, said in a prefix or in a header.

Either is a zero and an id of 4 bytes, or a one and a GUID of 16. Protobuf's message indexes follow.
"""

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal
from uuid import UUID

from semel.core.errors import ConfigError, Invalid, within
from semel.core.event import Headers
from semel.core.json import loads
from semel.core.options import checked
from semel.core.signals import Unavailable
from semel.formats.avro.wire import varint
from semel.formats.codec import SUFFIXES, Codec, codec_class
from semel.formats.format import Format, Writer
from semel.formats.registry.registry import Registry, SchemaId
from semel.log import Record

_ID = struct.Struct(">xi")
_MOST_INDEXES = 64
_UNFRAMED = (
    "it does not name a schema in a registry: it has neither the prefix nor the header {}. "
    'For a topic that has plain JSON too, write {{ type = "registry", unframed = "json" }} as the format.'
)


def header_name(part: str) -> str:
    return f"__{part}_schema_id"


def is_framed(data: bytes, headers: Headers, part: str) -> bool:
    return (len(data) >= 5 and data[:2] == b"\0\0") or header_name(part) in dict(headers)


class Framed(Format):
    """The format `registry`. But for `unframed`, its options say how records are written."""

    readable = False
    may_wait = True
    _registry: Registry

    @checked
    def __init__(
        self,
        part: str,
        /,
        *,
        subject: str | None = None,
        schema: str | Path | None = None,
        message: str | None = None,
        id_in: Literal["prefix", "header"] = "prefix",
        unframed: Literal["invalid", "json"] = "invalid",
    ) -> None:
        self._part = part
        self._header = header_name(part)
        self._subject = subject
        self._message = message
        self._takes_json = unframed == "json"
        self._in_header = id_in == "header"
        #: The schema that a writer registers.
        self.own = None if schema is None else _own(Path(schema), message)

    def bind(self, registry: Registry | None) -> None:
        if registry is None:
            raise ConfigError('"registry" needs the registry\'s address. Set registry = { url = "..." } on the app.')
        self._registry = registry

    def read(self, data: bytes, headers: Headers = ()) -> Any:
        if self._takes_json and self._is_plain(data, headers):
            return loads(data)
        id, codec, start = self._unframed(data, headers)
        try:
            return codec.read(data[start:])
        except Invalid as error:
            raise Invalid(f"it does not fit schema {id}: {error}") from None

    def codec_of(self, data: bytes, headers: Headers = ()) -> Codec | None:
        return None if self._takes_json and self._is_plain(data, headers) else self._unframed(data, headers)[1]

    def skim(self, records: Sequence[Record], paths: tuple[tuple[str, ...], ...]) -> list[Any] | None:
        values, last, skim = [], None, None
        for record in records:
            _, codec, start = self._unframed(data := record.value or b"", record.headers)
            if codec is not last:
                last, skim = codec, codec.skimmer(paths)
            if skim is None:
                return None
            values.append(skim(data[start:]))
        return values

    def writer(self, topic: str, *, dry_run: bool = False) -> Writer:
        if dry_run and self.own:
            id, guid, codec = 0, None, self.own
        else:
            id, guid, codec = self._registry.version(self._subject or f"{topic}-{self._part}", self.own)
        codec = codec.message(self._message) if self._message else codec
        frame = b"\1" + guid.bytes if guid and self._in_header else b"\0" + id.to_bytes(4, signed=True)
        frame += _packed(codec.indexes)
        prefix = b"" if self._in_header else frame

        def write(value: Any) -> bytes:
            try:
                return prefix + codec.write(value)
            except Invalid as error:
                raise Invalid(f"it does not fit {f'schema {id}' if id else 'the schema'}: {error}") from None

        return Writer(write, [(self._header, frame)] if self._in_header else (), codec.names())

    def _is_plain(self, data: bytes, headers: Headers) -> bool:
        """JSON starts with neither of the framing's first bytes."""
        return not data.startswith((b"\0", b"\1")) and self._header not in dict(headers)

    def codec_for(self, topic: str) -> Codec:
        codec = self._registry.version(self._subject or f"{topic}-{self._part}", self.own).codec
        return codec.message(self._message) if self._message else codec

    def _unframed(self, data: bytes, headers: Headers) -> tuple[SchemaId, Codec, int]:
        """The schema's id, its codec, and where in `data` the value starts."""
        header = dict(headers).get(self._header) if headers else None
        frame = data if header is None else header
        id: SchemaId
        if len(frame) >= 5 and frame[0] == 0:
            id, end = _ID.unpack_from(frame)[0], 5
        elif len(frame) >= 17 and frame[0] == 1:
            id, end = UUID(bytes=frame[1:17]), 17
        else:
            raise Invalid(_UNFRAMED.format(self._header) if header is None else f"{self._header} holds no schema id.")
        try:
            codec = self._registry.codec(id)
        except Unavailable as outage:
            raise Invalid(str(outage)) from outage
        if codec.indexes is not None:
            try:
                indexes, end = _indexes(frame, end)
                codec = codec.message(indexes)
            except (Invalid, ConfigError) as error:
                raise Invalid(f"it does not fit schema {id}: {error}") from None
        return id, codec, end if header is None else 0


def _own(file: Path, message: str | None) -> Codec:
    if file.suffix not in SUFFIXES:
        raise ConfigError(f"schema: the file's name tells its language. End it in {', '.join(SUFFIXES)}.")
    codec = codec_class(SUFFIXES[file.suffix]).from_options(schema=file)
    with within("message"):
        return codec.message(message) if message else codec


def _indexes(frame: bytes, at: int) -> tuple[tuple[int, ...], int]:
    """A count and so many numbers, as zigzag varints. A count of zero stands for the first message."""
    if frame[at : at + 1] == b"\0":
        return (0,), at + 1
    numbers: list[int] = []
    number = shift = 0
    for end, byte in enumerate(frame[at : at + 4 * _MOST_INDEXES], at + 1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            if number & 1:
                break
            numbers.append(number >> 1)
            number = shift = 0
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:]), end
    raise Invalid("its message indexes are cut off or damaged.")


def _packed(indexes: tuple[int, ...] | None) -> bytes:
    if indexes is None or indexes == (0,):
        return b"" if indexes is None else b"\0"
    return b"".join(map(varint, (len(indexes), *indexes)))
