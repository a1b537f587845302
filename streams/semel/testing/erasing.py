"""An erasure, made through the same operation as the command line's."""

from collections.abc import Sequence

from semel.operations.erase import erasure
from semel.operations.erase.subject import Subject
from semel.pipeline.pipeline import Pipeline
from semel.testing.values import Key, parts_of
from semel.testing.world import World


async def erase(world: World, pipeline: Pipeline, keys: Sequence[Key], lane: Key | None, *, unsure: bool) -> None:
    subject = Subject(pipeline, [] if lane is None else [parts_of(lane)], list(map(parts_of, keys)), unsure=unsure)
    await world.prepare()
    await erasure.erase(
        world.log, world.settings, world.readable(pipeline.name), subject, by="test", wait=0, now=world.loop.now
    )
