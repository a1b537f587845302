"""An operator's decisions, made through the same operations as the command line's."""

from typing import Any

from semel.core.commands import Verb
from semel.core.errors import SemelError
from semel.operations import decisions
from semel.operations.selection import Key, Selector, written
from semel.testing.world import World


async def decide(world: World, action: Verb, pipeline: str, key: Key, **details: Any) -> None:
    """Queue a decision, or raise why it is refused."""
    await world.prepare()
    decision, selector = decisions.Decision(action, by="test", **details), Selector(keys=[key])
    outcomes = await decisions.decide(
        world.log,
        world.settings,
        world.pipelines[pipeline],
        selector,
        decision,
        wait=0,
        heed_queued=False,
        now=world.loop.now,
    )
    for outcome in outcomes:
        if outcome.why is not None:
            raise SemelError(f"{action} {written(key)}: {outcome.why}.")
