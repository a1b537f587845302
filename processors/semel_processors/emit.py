"""Publish to a Kafka topic, in the transaction that marks the step done."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from semel import ConfigError, Event, Reject
from semel.steps import (
    BulkStep,
    Context,
    Encoding,
    Expression,
    Owner,
    Publish,
    Spec,
    checked,
    dumps,
    is_tombstone,
    preparing,
    trace_headers,
)
from semel_processors.bodies import Body, body_reader
from semel_processors.templates import Template, text_of

_Headers = list[tuple[str, bytes | None]]
_Record = tuple[bytes, bytes | None, _Headers]

_TOPIC = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")


class _Unwritten(NamedTuple):
    """Events that came before the schema did."""

    events: Sequence[Event]


class Emit(BulkStep):
    """Write one record. Its key is the lane by default, so that a lane's records stay in order."""

    @checked
    def __init__(
        self,
        topic: str,
        *,
        body: Body | None = None,
        key: Spec | None = None,
        headers: Mapping[str, str] | None = None,
        format: str | Mapping[str, Any] = "json",
        key_format: str | Mapping[str, Any] | None = None,
    ) -> None:
        if not _TOPIC.fullmatch(topic):
            raise ConfigError(
                f'topic: "{topic}" is not a topic\'s name. Use up to 249 letters, digits, ".", "_" and "-". '
                'For several topics, write one step for each, with a "when".'
            )
        self.topics, self.target = (topic,), topic
        # A user's function may keep `event.state` or count on one call, and a subclass's `run` must be called.
        self.takes_batches = type(self).run is Emit.run and not _has_function(body) and not callable(key)
        self._content = body_reader(body, "body")
        self._fields = list(body) if isinstance(body, Mapping) else []
        self._key = None if key is None else Expression(key, "key")
        self._headers = {name: Template(text, f"headers.{name}") for name, text in (headers or {}).items()}
        self._encodings = [Encoding(format, topic)]
        if key_format is not None:
            self._encodings.append(Encoding(key_format, topic, "key"))

    async def open(self, context: Context) -> None:
        for encoding in self._encodings:
            await encoding.open(context)
        try:
            self._encodings[0].check_fields(self._fields)
        except ConfigError as error:
            raise ConfigError(f"body: {error}") from None

    async def run(self, event: Event) -> None:
        await self._ready()
        key, value, headers = self._record(event)  # not in `preparing`: a step may call this after its own effect
        await event.publish(self.topics[0], value, key=key, headers=headers)

    def prepare(self, events: Sequence[Event]) -> list[_Record] | _Unwritten:
        return self._records(events) if self._is_ready else _Unwritten(events)

    async def write(self, owner: Owner, prepared: Sequence[list[_Record] | _Unwritten]) -> Publish:
        await self._ready()
        parts = (self._records(part.events) if isinstance(part, _Unwritten) else part for part in prepared)
        return Publish(self.topics[0], list(chain.from_iterable(parts)))

    def preview(self, event: Event) -> str:
        if not self._is_ready:
            return f"would publish to {self.topics[0]}, by a schema in the registry"
        key, value, _ = self._record(event)
        what = "a tombstone" if value is None else f"{len(value)} bytes"
        shown = key.decode() if len(self._encodings) == 1 else dumps(self._key_of(event)).decode()
        return f"would publish {what} to {self.topics[0]} with the key {shown!r}"

    async def rehearse(self, event: Event) -> None:
        await self._ready()
        with preparing():
            self._record(event)

    @property
    def _is_ready(self) -> bool:
        return all(encoding.is_ready for encoding in self._encodings)

    async def _ready(self) -> None:
        for encoding in self._encodings:
            await encoding.ready()

    def _records(self, events: Sequence[Event]) -> list[_Record]:
        records = list(map(self._record, events))
        if records and trace_headers(events[0]):  # which is so for all of them, or for none
            for event, (_, _, headers) in zip(events, records, strict=True):
                headers += [(name, text.encode()) for name, text in trace_headers(event, self._headers).items()]
        return records

    def _record(self, event: Event) -> _Record:
        headers: _Headers = (
            [(name, template.render(event).encode()) for name, template in self._headers.items()]
            if self._headers
            else []
        )
        if len(self._encodings) > 1:
            key = self._encodings[1].write(self._key_of(event), headers)
        elif self._key is not None:
            key = text_of(self._key, event, f"key: {self._key.text}").encode()
        else:
            key = event.lane[0].encode() if len(event.lane) == 1 else dumps(list(event.lane))
        if (content := self._content(event)) is None and is_tombstone(event):
            return key, None, headers
        # A copy, since the encoder's own buffer is many times larger, and this is kept until the commit.
        return key, memoryview(self._encodings[0].write(content, headers)).tobytes(), headers

    def _key_of(self, event: Event) -> Any:
        if self._key is None:
            return event.lane[0] if len(event.lane) == 1 else list(event.lane)
        if (key := self._key.evaluate(event)) is None:
            raise Reject(f"key: {self._key.text} is missing or null in this event.")
        return key


def _has_function(body: Body | None) -> bool:
    return any(map(_has_function, body.values())) if isinstance(body, Mapping) else callable(body)
