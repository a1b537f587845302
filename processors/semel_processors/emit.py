"""Publish to a Kafka topic, in the transaction that marks the step done."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain

from semel import ConfigError, Event
from semel.steps import BulkStep, Expression, Owner, Publish, Spec, checked, dumps
from semel_processors.bodies import Body, body_reader
from semel_processors.templates import Template, as_text

_Record = tuple[bytes, bytes, list[tuple[str, bytes]]]

_TOPIC = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")


class Emit(BulkStep):
    """Write one JSON record. Its key is the lane by default, so that a lane's records stay in order."""

    @checked
    def __init__(
        self,
        topic: str,
        *,
        body: Body | None = None,
        key: Spec | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        if not _TOPIC.fullmatch(topic):
            raise ConfigError(
                f'topic: "{topic}" is not a topic\'s name. Use up to 249 letters, digits, ".", "_" and "-". '
                'For several topics, write one step for each, with a "when".'
            )
        self.topics = (topic,)
        # A user's function may keep `event.state` or count on one call, and a subclass's `run` must be called.
        self.takes_batches = type(self).run is Emit.run and not _has_function(body) and not callable(key)
        self._content = body_reader(body, "body")
        self._key = None if key is None else Expression(key, "key")
        self._headers = {name: Template(text, f"headers.{name}") for name, text in (headers or {}).items()}

    async def run(self, event: Event) -> None:
        key, value, headers = self._record(event)
        await event.publish(self.topics[0], value, key=key, headers=headers)

    def prepare(self, events: Sequence[Event]) -> list[_Record]:
        return list(map(self._record, events))

    async def write(self, owner: Owner, prepared: Sequence[list[_Record]]) -> Publish:
        return Publish(self.topics[0], list(chain.from_iterable(prepared)))

    def preview(self, event: Event) -> str:
        key, value, _ = self._record(event)
        return f"would publish {len(value)} bytes to {self.topics[0]} with the key {key.decode()!r}"

    def _record(self, event: Event) -> _Record:
        if self._key is not None:
            key = as_text(self._key.evaluate(event), f"key: {self._key.text}").encode()
        else:
            key = event.lane[0].encode() if len(event.lane) == 1 else dumps(list(event.lane))
        headers = (
            [(name, template.render(event).encode()) for name, template in self._headers.items()]
            if self._headers
            else []
        )
        # A copy, since the encoder's own buffer is many times larger, and this is kept until the commit.
        return key, memoryview(dumps(self._content(event))).tobytes(), headers


def _has_function(body: Body | None) -> bool:
    return any(map(_has_function, body.values())) if isinstance(body, Mapping) else callable(body)
