"""Reruns, made through the same operations as the command line's."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from semel.core.errors import SemelError
from semel.operations.repair import progress
from semel.operations.repair import rerun as operation
from semel.operations.repair.options import parse_rate
from semel.testing.world import World


async def rerun(
    world: World,
    pipeline: str,
    steps: Sequence[str],
    since: str | datetime,
    until: str | datetime | None,
    rate: str | float | None,
    dry_run: bool,
    **options: Any,
) -> dict[str, int]:
    await world.prepare()
    window = operation.parse_window(str(since), None if until is None else str(until), world.loop.now() + 0.001)
    asked = operation.Rerun(steps, window, rate=parse_rate(rate), by="test", **options)
    chosen = world.readable(pipeline)
    plan = await operation.rerun(world.log, world.settings, chosen, asked, dry_run=dry_run, now=world.loop.now)
    return {each.step: each.calls for each in plan.calls}


async def repairs(world: World, pipeline: str) -> list[progress.RepairStatus]:
    return await progress.RepairWatch(world.settings, world.pipelines[pipeline]).read(world.log, world.loop.now())


async def cancel(world: World, pipeline: str) -> None:
    if not (under_way := [each.id for each in await repairs(world, pipeline) if each.ended is None]):
        raise SemelError(f'the pipeline "{pipeline}" has no rerun, bounded replay or redrive under way.')
    for id in under_way:
        await progress.cancel(world.log, world.settings, world.pipelines[pipeline], id, by="test", now=world.loop.now)
