"""Give each call a span. A slot of this kind is made only while tracing is on, so that otherwise no call pays."""

import logging
import types
from collections.abc import Awaitable, Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from semel.engine.execute.call import Call
from semel.engine.execute.slots import Deadlines, Slot
from semel.engine.schedule.batches import Work
from semel.engine.tasks import Tasks
from semel.pipeline.stage import Stage
from semel.tracing.tracer import Attributes, Message, Span, Tracer

T = TypeVar("T")

logger = logging.getLogger("semel")
_said: set[type] = set()


class TracedSlot(Slot):
    def __init__(self, tracer: Tracer, stage: Stage, deadlines: Deadlines, tasks: Tasks) -> None:
        super().__init__(deadlines, tasks)
        self._tracer = tracer
        self._stage = stage

    @types.coroutine
    def attempt(
        self, run: Callable[[T], Awaitable[Any]], argument: T, started: float, timeout: float
    ) -> Generator[Any, Any, tuple[Any, BaseException | None]]:
        """`argument` is a `Call`, a batch function's list of them, or a batch step's `Work`."""
        span, messages = None, _messages(argument)
        with _harmless():
            span = self._start(run, argument, messages)
        if span is None:
            return (yield from super().attempt(run, argument, started, timeout))
        result: Any = None
        error: BaseException | None = None
        try:
            result, error = yield from super().attempt(partial(span.run, run), argument, started, timeout)
        except BaseException as interruption:
            error = interruption
            raise
        finally:
            with _harmless():
                self._end(span, messages, error, result if isinstance(argument, list) else None)
        return result, error

    def _start(self, run: object, argument: Any, messages: list[Message]) -> Span:
        stage, calls = self._stage, _calls(argument)
        attributes: Attributes = {"semel.step": stage.name}
        if len(messages) == 1:
            attributes["semel.attempt"] = calls[0].attempt if calls else 1
            if calls and calls[0].past and (rerun := calls[0].past.rerun):
                attributes["semel.rerun"] = rerun.repair
        if not isinstance(argument, Call):
            return self._tracer.start_batch(stage.name, messages, attributes)
        verifies = stage.verify is not None and run == stage.verify.run
        return self._tracer.start(f"verify {stage.name}" if verifies else stage.name, messages[0], attributes)

    def _end(self, span: Span, messages: list[Message], error: BaseException | None, each: list[Any] | None) -> None:
        """`each` is what a batch function made of each event."""
        errors = [one if isinstance(one, BaseException) else None for one in each] if each else [error] * len(messages)
        if len(messages) > 1:
            self._tracer.link(span, zip(messages, errors, strict=True))
        span.end(errors[0] if len(messages) == 1 else error)


def _messages(argument: Any) -> list[Message]:
    """A batch's events are not looked at, which could parse them again."""
    work = argument if isinstance(argument, Work) else None
    single = work.jobs if work else argument if isinstance(argument, list) else [argument]
    messages = [Message(each.origin.topic, each.origin.partition, each.record) for each in single]
    for batch, _ in work.batches if work else ():
        messages += [Message(o.topic, o.partition, r) for o, r in zip(batch.origins, batch.records, strict=True)]
    return messages


def _calls(argument: Any) -> list[Any]:
    if isinstance(argument, Work):
        return [job.event() for job in argument.jobs[:1]]
    return argument if isinstance(argument, list) else [argument]


@contextmanager
def _harmless() -> Iterator[None]:
    """A program's own sampler or span processor may raise, and that says nothing about the call."""
    try:
        yield
    except Exception as error:
        if type(error) not in _said:
            _said.add(type(error))
            logger.warning("A call's span was lost. This is not said again.", exc_info=True)
