"""A record's content for a person to read, and the schemas that reading records takes. Neither blocks the loop."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from semel.core.errors import Invalid, SemelError
from semel.core.secrets import scrub
from semel.core.signals import outage_behind
from semel.formats.readable import key_json, value_json
from semel.formats.records import RecordFormat
from semel.formats.registry.framing import Framed
from semel.formats.registry.waiting import awaited
from semel.log import Record


@dataclass(frozen=True)
class Content:
    """Text with no secrets in it."""

    value: str
    #: Only where the pipeline has a `key_format`.
    kafka_key: str | None = None
    tombstone: bool = False
    #: Why the value or the key is shown as bytes.
    unreadable: str | None = None


async def content_of(formats: RecordFormat, record: Record) -> Content:
    """It calls none of the user's functions."""
    causes: list[str] = []

    async def shown(data: bytes | None, as_json: Callable[[RecordFormat, Record], bytes | None]) -> str | None:
        if data is None:
            return None
        try:
            data = await awaited(partial(as_json, formats, record)) or data
        except Invalid as error:
            causes.append(scrub(str(error)))
            return scrub(repr(data)[2:-1])
        return scrub(data.decode(errors="backslashreplace"))

    value = await shown(record.value, value_json)
    key = await shown(record.key, key_json) if formats.key else None
    return Content(value or "", key, record.value is None, next(iter(causes), None))


async def fetch_schemas(formats: RecordFormat, records: Iterable[Record]) -> None:
    """Afterwards, reading these records does not wait. Raises `SemelError` if the registry is away."""
    parts = [
        (name, each) for name, each in (("key", formats.key), ("value", formats.value)) if isinstance(each, Framed)
    ]
    for record in records if parts else ():
        for name, format in parts:
            try:
                if (data := getattr(record, name)) is not None:
                    await awaited(partial(format.codec_of, data, record.headers))
            except Invalid as error:
                if outage := outage_behind(error):
                    raise SemelError(str(outage)) from None
