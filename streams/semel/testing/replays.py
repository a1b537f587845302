"""Replays, made through the same operations as the command line's."""

from datetime import datetime
from typing import Any, TypedDict

from semel.core.errors import SemelError
from semel.core.expressions import Spec
from semel.core.signals import Unavailable
from semel.operations.rehearsal import Preview
from semel.operations.replay.course import Course, Plan
from semel.operations.replay.request import Request
from semel.operations.replay.tally import Outcome
from semel.pipeline.resources import Resource, Resources
from semel.testing.world import World


class Bounds(TypedDict, total=False):
    until: str | datetime | None
    where: Spec | None
    rate: str | float | None
    resume: bool


async def preview(world: World, pipeline: str, since: str | datetime, bounds: Bounds) -> Preview:
    return await (await _plan(world, pipeline, since, bounds)).preview(world.log)


async def start(world: World, pipeline: str, since: str | datetime, bounds: Bounds) -> Course:
    return await (await _plan(world, pipeline, since, bounds)).start(world.log, None, by="test")


async def outcome(world: World, course: Course | None) -> Outcome:
    if course is None:
        raise SemelError("there has been no replay. Call `replay`, and then `run`.")
    await course.advance(world.log)
    while course.behind:
        await course.advance(world.log)
    if (found := course.outcome()) is None:
        raise SemelError(course.remarks[-1])
    return found


async def prepare_to_read(world: World) -> None:
    """For an operation that reads events, and so may call the app's functions."""
    await world.prepare()
    (world.resources if world.machine else _Closed(world.resources.declared)).mark()


async def _plan(world: World, pipeline: str, since: str | datetime, bounds: Bounds) -> Plan:
    await prepare_to_read(world)
    request = Request.parse(world.readable(pipeline), world.loop.now(), since, **bounds)
    return await Plan.make(world.log, world.settings, request, world.loop.now)


class _Closed(Resources):
    def value_of(self, resource: Resource[Any]) -> Any:
        # Any other error would have the event judged invalid.
        raise Unavailable(f'resource "{resource.name}" is open only while a worker runs. Call `run` first.')
