"""One call of a step for one event: its timeout, its result, and what it staged on the way."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

from semel.core.errors import Invalid, SemelError
from semel.core.event import Headers
from semel.core.json import dumps, loads
from semel.core.signals import Reject, Signal, Unavailable, outage_behind
from semel.core.step import Step
from semel.engine.schedule.job import Job
from semel.engine.scope import Scope
from semel.ledger.formats import STAMP_SIZE, state_key
from semel.log import LogError, Outgoing, TopicPartition
from semel.pipeline.stage import Stage

MAX_RESULT = 64 << 10
_HEARTBEAT_WAIT = 2.0


class Call:
    def __init__(self, scope: Scope, stage: Stage, job: Job) -> None:
        self._scope = scope
        self._stage = stage
        self._job = job
        self._state: dict[str, Any] | None = None
        self._published: list[tuple[TopicPartition, Outgoing]] = []
        self.result: Any = None
        self.error: BaseException | None = None

    @property
    def state(self) -> dict[str, Any]:
        if self._state is None:
            stored = self._scope.ledger.get(self._state_key)
            self._state = loads(stored[STAMP_SIZE:]) if stored else {}
        return self._state

    async def heartbeat(self, detail: str) -> None:
        job, outbox = self._job, self._scope.outbox
        outbox.note("heartbeat", job.key, job.source, step=self._stage.name, attempt=job.attempt, reason=detail)
        with suppress(LogError, TimeoutError):  # Kafka's trouble must not put the call in doubt
            async with asyncio.timeout(_HEARTBEAT_WAIT):
                await outbox.committed()

    async def publish(self, topic: str, value: bytes, key: bytes | None, headers: Headers) -> None:
        try:
            await self._publish(topic, value, key, headers)
        except Signal as refusal:
            if self._stage.step.kind == "idempotent":
                raise
            # A signal says that nothing happened, and this step may have had its effect already.
            raise SemelError(str(refusal)) from None

    async def _publish(self, topic: str, value: bytes, key: bytes | None, headers: Headers) -> None:
        # Whatever the broker would refuse is refused here, or it would fail every transaction from now on.
        scope = self._scope
        try:
            outlet = await scope.outlets.get(topic)
        except SemelError as error:
            raise Unavailable(str(error)) from None
        headers = [(str(name).encode().decode(), data and bytes(data)) for name, data in headers]
        size = len(value) + len(key or b"") + sum(16 + len(n.encode()) + len(v or b"") for n, v in headers)
        if size > outlet.largest - 128:
            raise Reject(f'the record is {size} bytes, and the topic "{topic}" takes {outlet.largest}.')
        if key is None and outlet.compacted:
            raise Reject(f'the topic "{topic}" is compacted, so the record needs a key.')
        number = scope.number if key is None else scope.log.partition_for(key, outlet.partitions)
        self._published.append(
            (TopicPartition(topic, number % outlet.partitions), (key and bytes(key), bytes(value), headers))
        )

    async def make(self, step: Step, timeout: float) -> None:
        """`step` is the stage's own, or its `verify`."""
        self._job.services = self
        self.result, self.error = await attempt(self._scope, step.run(self._job), timeout)
        if self.error is not None and step.kind == "idempotent":  # any other may have had its effect by then
            self.error = outage_behind(self.error) or self.error
        del self._job.services  # or the two would wait for the garbage collector

    def keep(self, scope: Scope) -> Any:
        """Stage the lane's state and the published records, and return the result as it will be stored.

        Raises `Invalid` if the result or the state cannot be stored.
        """
        for place, record in self._published:
            scope.outbox.publish(place, record)
        self.keep_state(scope)
        return self._stored_result()

    def bare_result(self) -> Any:
        """As `keep`, for a call that has nothing to stage. Raises `Invalid` for any other."""
        if self._published or self._state is not None:
            raise Invalid("the call has published records, or used its state")
        return self._stored_result()

    def keep_state(self, scope: Scope) -> None:
        if self._state is not None:
            scope.ledger.seen[self._state_key] = scope.stamp()[0] + _storable(self._state, "its state")

    def _stored_result(self) -> Any:
        return None if self.result is None else loads(_storable(self.result, "its result"))

    @property
    def _state_key(self) -> bytes:
        return state_key(self._job.lane, self._stage.first_name)


async def attempt(scope: Scope, work: Awaitable[Any], timeout: float) -> tuple[Any, BaseException | None]:
    """The result of a user's code, or whatever it raised. Only our own cancellation gets through."""
    try:
        async with asyncio.timeout(timeout) as limit:
            return await work, None
    except BaseException as error:
        # Not `task.cancelling()`, which a step's own TaskGroup can leave set.
        if isinstance(error, GeneratorExit) or scope.ended:
            raise
        # A step that turns its cancellation into `Retry` cannot know that nothing happened.
        return None, TimeoutError(f"no answer within {timeout:.3g}s") if limit.expired() else error


def describe(error: BaseException) -> str:
    name = type(error).__name__
    try:
        text = str(error)
    except Exception:
        text = ""
    return text if text and isinstance(error, Signal | Invalid) else f"{name}: {text}".removesuffix(": ")


def _storable(value: Any, what: str) -> bytes:
    try:
        data = dumps([[value]])[2:-2]  # as deep as it will be in an entry
    except Invalid as error:
        raise Invalid(f"the step is done, but {what} was dropped: {error}") from None
    if len(data) > MAX_RESULT:
        raise Invalid(f"the step is done, but {what} was dropped: it is {len(data)} bytes, past the limit of 64 KiB.")
    return data
