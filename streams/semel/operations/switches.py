"""The kill switch: pause and resume the steps of an app, a pipeline or a tag."""

import time
import uuid
from collections.abc import Callable, Sequence
from typing import NamedTuple

from semel.core import audit
from semel.core.commands import Command, Switch, covers, throw
from semel.core.errors import ConfigError, SemelError
from semel.core.options import unknown
from semel.core.settings import Settings
from semel.layout import prepare
from semel.log import Log, LogError, TopicPartition
from semel.operations.decisions import signed
from semel.operations.pauses import switches
from semel.pipeline.pipeline import Pipeline


class Resumed(NamedTuple):
    lifted: list[Command]  # the pauses that lay within what was named
    standing: list[Command]  # the others that still hold some of the steps that were named


def steps_under(switch: Switch, pipelines: Sequence[Pipeline]) -> list[tuple[str, str]]:
    """As pipeline and step."""
    return [
        (each.name, stage.name) for each in pipelines for stage in each.stages if covers(switch, each.name, stage.tags)
    ]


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
    _check(switch, pipelines)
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
    at, paused = now(), await switches(log, settings)
    stale = None if discard_older is None else at - discard_older
    command = signed("resume", by, reason, at, pipeline=switch[0], tag=switch[1], discard_before=stale)
    left = dict(paused)
    if lifted := throw(left, command):  # even of a tag or pipeline that the app no longer has
        await _send(log, settings, command)
    else:
        _check(switch, pipelines)
    named = set(steps_under(switch, pipelines))
    standing = [each for other, each in left.items() if not named.isdisjoint(steps_under(other, pipelines))]
    return Resumed([paused[each] for each in lifted], standing)


def _check(switch: Switch, pipelines: Sequence[Pipeline]) -> None:
    """A mistyped name would pause nothing, while its operator thought otherwise."""
    name, tag = switch
    chosen = [each for each in pipelines if name in (None, each.name)]
    if name is not None and not chosen:
        raise unknown("pipeline", name, [each.name for each in pipelines])
    tags = {tag for each in chosen for stage in each.stages for tag in stage.tags}
    if tag is not None and not tags:
        where = "the app" if name is None else f'"{name}"'
        raise ConfigError(f'there is no tag "{tag}": no step of {where} has `tags`. Leave --tag out.')
    if tag is not None and tag not in tags:
        raise unknown("tag" if name is None else f'tag in "{name}" named', tag, tags)


async def _send(log: Log, settings: Settings, command: Command) -> None:
    await log.append({TopicPartition(settings.control_topic, 0): [(None, command.encode(), ())]})
    # A switch has no owner to audit it, and must work while no worker runs.
    stale = None if command.discard_before is None else audit.timestamp(max(0, command.discard_before))
    details = {"tag": command.tag, "by": command.by, "reason": command.reason, "discard_before": stale}
    line = audit.record(command.at, command.pipeline, uuid.uuid4().hex[:12], command.action, (), None, (), **details)
    try:
        await log.append({TopicPartition(settings.audit_topic, 0): [(None, line, ())]})
    except (LogError, ConfigError) as error:
        raise SemelError(f"the {command.action} is in force, but could not be audited: {error}") from None
