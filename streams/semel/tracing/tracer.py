"""The spans of a pipeline's calls, by the messaging conventions. They hold names and positions, and never content."""

import copy
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from opentelemetry import propagate, trace
from opentelemetry.context import Context, attach
from opentelemetry.trace import Link, NonRecordingSpan, SpanContext, SpanKind, StatusCode, set_span_in_context

from semel.core.event import Source
from semel.core.signals import Hold, NotYet, Reject, Retry, Skip, Unavailable, outage_behind
from semel.log import Record
from semel.tracing import contexts

T = TypeVar("T")
Attributes = dict[str, str | int | bool]

#: The first that fits counts. Any other exception is "unknown".
_OUTCOMES = {
    Skip: "skip",
    Hold: "hold",
    NotYet: "not_yet",
    Retry: "retry",
    Unavailable: "unavailable",
    Reject: "reject",
}
_NO_ERRORS = ("done", "skip", "hold", "not_yet")
#: For a tracer that does not tell when it has enough.
_MOST_LINKS = 128


class Message(NamedTuple):
    topic: str
    partition: int
    record: Record

    @property
    def position(self) -> Attributes:
        return {
            "messaging.destination.name": self.topic,
            "messaging.destination.partition.id": str(self.partition),
            "messaging.kafka.offset": self.record.offset,
        }


class Span(NamedTuple):
    """One call's. It is ended by hand, since the SDK's own way records an exception's text."""

    span: trace.Span
    context: Context

    def run(self, function: Callable[[T], Awaitable[Any]], argument: T) -> Awaitable[Any]:
        """Make it the current span, for as long as the caller's context variables last."""
        attach(self.context)
        return function(argument)

    def end(self, error: BaseException | None) -> None:
        if self.span.is_recording():
            self.span.set_attributes(ending := _ending(error))
            if "error.type" in ending:
                self.span.set_status(StatusCode.ERROR)
        self.span.end()


class Tracer:
    def __init__(self, pipeline: str, group: str) -> None:
        self._tracer: Any = trace.get_tracer("semel")
        self._sampler = getattr(self._tracer, "sampler", None)
        self._starts_traces = hasattr(self._tracer, "id_generator")
        if self._starts_traces:
            self._tracer = copy.copy(self._tracer)
            self._tracer.id_generator = contexts.Ids(self._tracer.id_generator)
        self._common: Attributes = {
            "messaging.system": "kafka",
            "messaging.operation.type": "process",
            "messaging.consumer.group.name": group,
            "semel.pipeline": pipeline,
        }

    def start(self, operation: str, message: Message, attributes: Attributes) -> Span:
        """For a call with one event, in that event's trace."""
        context, attributes = contexts.carried(message.record), attributes | message.position
        if message.record.value is None:
            attributes["messaging.kafka.message.tombstone"] = True
        if (producer := contexts.span_in(context)).is_valid:
            return self._start(operation, context, attributes, [Link(producer)])
        if not self._starts_traces:
            return self._start(operation, self._context(message), attributes)
        token = contexts.wanted.set(contexts.derived(*message)[0])
        try:
            return self._start(operation, context, attributes)
        finally:
            contexts.wanted.reset(token)

    def start_batch(self, operation: str, messages: Sequence[Message], attributes: Attributes) -> Span:
        """With several events it is a trace of its own, which `link` ties to theirs."""
        attributes = attributes | {"messaging.batch.message_count": len(messages)}
        if len(messages) == 1:
            return self.start(operation, messages[0], attributes)
        if len({message.topic for message in messages}) == 1:
            attributes["messaging.destination.name"] = messages[0].topic
        return self._start(operation, Context(), attributes)

    def link(self, span: Span, endings: Iterable[tuple[Message, BaseException | None]]) -> None:
        """To the events whose traces are sampled, until the span is full."""
        count = 0
        for message, error in endings if span.span.is_recording() else ():
            if (context := contexts.span_in(self._context(message))).trace_flags.sampled:
                span.span.add_link(context, message.position | _ending(error))
                count += 1
                if getattr(span.span, "dropped_links", count >= _MOST_LINKS):
                    return

    def headers(self, source: Source, record: Record) -> dict[str, str]:
        """They continue the event's trace: from the current span if that is in it, and else from the record."""
        headers: dict[str, str] = {}
        with suppress(Exception):  # inside a call, an error of a sampler or a propagator would be an unknown outcome
            context, current = self._context(Message(source.topic, source.partition, record)), contexts.span_in(None)
            propagate.inject(headers, None if current.trace_id == contexts.span_in(context).trace_id else context)
        return headers

    def _start(self, operation: str, context: Context, attributes: Attributes, links: Sequence[Link] = ()) -> Span:
        topic = attributes.get("messaging.destination.name")
        name = f"{operation} {topic}" if topic else operation
        attributes = {**self._common, "messaging.operation.name": operation, **attributes}
        span = self._tracer.start_span(name, context, SpanKind.CONSUMER, attributes, links)
        return Span(span, set_span_in_context(span, context))

    def _context(self, message: Message) -> Context:
        """The record's, with a parent made up for it if it names none."""
        context = contexts.carried(message.record)
        if contexts.span_in(context).is_valid:
            return context
        return set_span_in_context(NonRecordingSpan(self._parent(message)), context)

    def _parent(self, message: Message) -> SpanContext:
        """It is sampled if a root span of its trace would be."""
        trace_id, span_id = contexts.derived(*message)
        asked = Context(), trace_id, message.topic, SpanKind.CONSUMER, self._common | message.position, ()
        verdict = self._sampler and self._sampler.should_sample(*asked)
        return contexts.remote(trace_id, span_id, sampled=not verdict or verdict.decision.is_sampled())


def _ending(error: BaseException | None) -> Attributes:
    if error is None:
        return {"semel.outcome": "done"}
    kind = type(outage_behind(error) or error)
    outcome = next((name for signal, name in _OUTCOMES.items() if issubclass(kind, signal)), "unknown")
    if outcome in _NO_ERRORS:
        return {"semel.outcome": outcome}
    # semel's own modules are no part of its interface.
    bare = kind.__module__.partition(".")[0] in ("builtins", "semel", "semel_processors")
    return {"semel.outcome": outcome, "error.type": ("" if bare else f"{kind.__module__}.") + kind.__qualname__}
