"""The kill switch: pause and resume the steps of an app, a pipeline or a tag."""

import time
import uuid
from collections.abc import Callable, Sequence
from typing import NamedTuple

from semel.core.commands import Command, Switch, throw
from semel.core.errors import ConfigError, SemelError
from semel.core.settings import Settings
from semel.layout import prepare
from semel.log import Log, LogError, TopicPartition
from semel.log.control import audit_line
from semel.operations.decisions import signed
from semel.operations.pauses import switches
from semel.pipeline.pipeline import Pipeline
from semel.pipeline.switches import check_switch, steps_under


class Resumed(NamedTuple):
    lifted: list[Command]  # the pauses that lay within what was named
    standing: list[Command]  # the others that still hold some of the steps that were named, a `pause_when`'s too


async def pause(
    log: Log,
    settings: Settings,
    pipelines: Sequence[Pipeline],
    switch: Switch,
    *,
    reason: str | None = None,
    by: str | None = None,
    now: Callable[[], float] = time.time,
) -> None:
    """A second after this returns, no worker starts a call of these steps. It needs no worker."""
    check_switch(switch, pipelines)
    if not await log.topics([settings.control_topic]):  # an app can be paused before its first run
        await prepare(log, settings, pipelines)
    await _send(log, settings, signed("pause", by, reason, now(), pipeline=switch[0], tag=switch[1]))


async def resume(
    log: Log,
    settings: Settings,
    pipelines: Sequence[Pipeline],
    switch: Switch,
    *,
    discard_older: float | None = None,
    reason: str | None = None,
    by: str | None = None,
    now: Callable[[], float] = time.time,
) -> Resumed:
    """If that lifts no pause, nothing is sent or discarded. `discard_older` is in seconds."""
    at, (paused, by_queries) = now(), await switches(log, settings)
    stale = None if discard_older is None else at - discard_older
    command = signed("resume", by, reason, at, pipeline=switch[0], tag=switch[1], discard_before=stale)
    left = dict(paused)
    if lifted := throw(left, command):  # even of a tag or pipeline that the app no longer has
        await _send(log, settings, command)
    else:
        check_switch(switch, pipelines)
    named = set(steps_under(switch, pipelines))
    others = [*left.values(), *by_queries]
    standing = [each for each in others if not named.isdisjoint(steps_under((each.pipeline, each.tag), pipelines))]
    return Resumed([paused[each] for each in lifted], standing)


async def _send(log: Log, settings: Settings, command: Command) -> None:
    await log.append({TopicPartition(settings.control_topic, 0): [(None, command.encode(), ())]})
    # A switch has no owner to audit it, and must work while no worker runs.
    line = audit_line(command, uuid.uuid4().hex[:12])
    try:
        await log.append({TopicPartition(settings.audit_topic, 0): [(None, line, ())]})
    except (LogError, ConfigError) as error:
        raise SemelError(f"the {command.action} is in force, but could not be audited: {error}") from None
