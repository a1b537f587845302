"""Which trace a record is in. That follows from the record alone, so nothing is stored and every worker agrees.

A record that names none gets a trace id from its place in its topic. Spans tell that anyway, and a key could be guessed
from its digest.
"""

import logging
from contextlib import suppress
from contextvars import ContextVar
from hashlib import blake2b
from typing import Any

from opentelemetry import propagate
from opentelemetry.context import Context
from opentelemetry.trace import SpanContext, TraceFlags, get_current_span

from semel.log import Record

# These quote a header that they cannot read, and its sender chose it.
for _name in ("opentelemetry.baggage", "opentelemetry.baggage.propagation", "opentelemetry.trace.span"):
    logging.getLogger(_name).addFilter(lambda _: False)

#: The trace id for the root span that is being started.
wanted: ContextVar[int] = ContextVar("semel.trace_id", default=0)


def carried(record: Record) -> Context:
    """What its headers say, by the configured propagators."""
    if record.headers:
        with suppress(Exception):  # no event's content can stop a worker
            headers = {name.lower(): value.decode("latin-1") for name, value in record.headers if value}
            return propagate.extract(headers, Context())
    return Context()


def span_in(context: Context | None) -> SpanContext:
    return get_current_span(context).get_span_context()


def derived(topic: str, partition: int, record: Record) -> tuple[int, int]:
    """A trace id and a span id. The time tells the record from one in an earlier topic of this name."""
    digest = blake2b(f"{topic}/{partition}/{record.offset}/{record.timestamp}".encode(), digest_size=24).digest()
    return int.from_bytes(digest[:16]) or 1, int.from_bytes(digest[16:]) or 1


def remote(trace_id: int, span_id: int, *, sampled: bool) -> SpanContext:
    return SpanContext(trace_id, span_id, True, TraceFlags(TraceFlags.SAMPLED if sampled else TraceFlags.DEFAULT))


class Ids:
    """Stands in for a tracer's id generator, which is the only way to choose the trace of a span with no parent."""

    def __init__(self, usual: Any) -> None:
        self._usual = usual

    def generate_trace_id(self) -> int:
        return wanted.get() or self._usual.generate_trace_id()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._usual, name)
