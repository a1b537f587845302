"""One call of a step for one event: the event as the step sees it, what it staged on the way, and how it ended."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from semel.core.errors import Invalid, SemelError
from semel.core.event import Headers, trace_headers
from semel.core.json import dumps, loads
from semel.core.signals import Signal
from semel.engine.commit.transaction import Transaction
from semel.engine.event import Delivery, outside_a_call
from semel.engine.execute.publisher import Publisher
from semel.engine.schedule.job import Job
from semel.ledger.formats import MAX_RESULT, state_key
from semel.ledger.ledger import Ledger
from semel.log import LogError, Outgoing, TopicPartition

if TYPE_CHECKING:
    from semel.tracing.tracer import Tracer

_HEARTBEAT_WAIT = 2.0

_Stored = bytes | Invalid | None


class Services(NamedTuple):
    """What a call can reach while it runs."""

    ledger: Ledger
    transaction: Transaction
    publisher: Publisher
    tracer: "Tracer | None" = None


class Call(Delivery):
    __slots__ = ("_left", "_published", "_state", "error", "job", "result", "services")
    result: Any
    error: BaseException | None

    def __init__(self, job: Job, services: Services) -> None:
        self.origin = job.origin
        self.record = job.record
        self.parsed = job.parsed
        self.value = job.parsed if job.model is None else job.model
        self.key = job.key
        self.lane = job.lane
        self.stage = job.stage
        self.past = job.past() if job.entry or job.results else None
        self.job = job
        self.services: Services | None = services
        self._state: dict[str, Any] | None = None
        self._left: tuple[_Stored, _Stored] | None = None  # its result and its state
        self._published: list[dict[TopicPartition, list[Outgoing]]] | None = None

    @property
    def state(self) -> dict[str, Any]:
        ledger = self._running("state").ledger
        if self.job.rerun:
            raise Invalid("it reads event.state, and the state that this event first met is gone. Discard the rerun.")
        if self._state is None:
            stored = ledger.read_state(self._state_key)
            self._state = loads(stored) if stored else {}
        return self._state

    async def heartbeat(self, detail: str = "") -> None:
        transaction, step = self._running("heartbeat").transaction, self.origin.pipeline.stages[self.stage].name
        transaction.note_job("heartbeat", self.job, step=step, attempt=self.attempt, reason=detail)
        with suppress(LogError, TimeoutError):  # Kafka's trouble must not put the call in doubt
            async with asyncio.timeout(_HEARTBEAT_WAIT):
                await transaction.committed()

    async def publish(
        self, topic: str, value: bytes | None, *, key: bytes | None = None, headers: Headers = ()
    ) -> None:
        if (rerun := self.job.rerun) and not rerun.allow_repeat:
            raise Invalid("it publishes a record, which a rerun may do only with --allow-repeat. Discard the rerun.")
        headers = list(headers)
        if self.origin.tracer is not None:
            headers += [(name, text.encode()) for name, text in trace_headers(self, dict(headers)).items()]
        try:
            placed = await self._running("publish").publisher.place(topic, [(key, value, headers)])
        except Signal as refusal:
            if self.origin.pipeline.stages[self.stage].step.kind == "idempotent":
                raise
            # A signal says that nothing happened, and this step may have had its effect already.
            raise SemelError(str(refusal)) from None
        self._published = self._published or []
        self._published.append(placed)

    @property
    def bare(self) -> bool:
        """Whether it has nothing to keep."""
        return self.result is None and self._state is None and self._published is None

    @property
    def self_contained(self) -> bool:
        """Whether it left no state for its lane's next event, and no result that will fail this one."""
        return self._state is None and (self.result is None or not isinstance(self.freeze()[0], Invalid))

    def freeze(self) -> tuple[_Stored, _Stored]:
        """Take its result and its state as they are now, because the step's next call may change those objects."""
        if self._left is None:
            self._left = _storable(self.result, "its result"), _storable(self._state, "its state")
        return self._left

    def keep(self, ledger: Ledger, transaction: Transaction) -> Any:
        """Stage the lane's state and the published records, and return the result as it will be stored.

        Raises `Invalid` if the result or the state cannot be stored.
        """
        for placed in self._published or ():
            transaction.publish(placed)
        self.keep_state(ledger)
        return self._stored_result()

    def bare_result(self) -> Any:
        """As `keep`, for a call that has nothing to stage. Raises `Invalid` for any other."""
        if self._published or self._state is not None:
            raise Invalid("the call has published records, or used its state")
        return self._stored_result()

    def keep_state(self, ledger: Ledger) -> None:
        if self._state is not None:
            ledger.write_state(self._state_key, _checked(self.freeze()[1]))

    def _running(self, name: str) -> Services:
        if self.services is None:
            raise outside_a_call(name)
        return self.services

    def _stored_result(self) -> Any:
        return None if self.result is None else loads(_checked(self.freeze()[0]))

    @property
    def _state_key(self) -> bytes:
        return state_key(self.lane, self.origin.pipeline.stages[self.stage].first_name)


def _storable(value: Any, what: str) -> _Stored:
    if value is None:
        return None
    try:
        data = dumps([[value]])[2:-2]  # as deep as it will be in an entry
    except Invalid as error:
        return Invalid(f"the step is done, but {what} was dropped: {error}")
    if len(data) > MAX_RESULT:
        return Invalid(f"the step is done, but {what} was dropped: it is {len(data)} bytes, past the limit of 64 KiB.")
    return data


def _checked(stored: _Stored) -> bytes:
    if isinstance(stored, Invalid):
        raise stored
    return stored or b"null"
