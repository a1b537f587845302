"""Find the decisions that are stored, and that their partitions' owners have yet to take up."""

from collections.abc import Mapping
from dataclasses import replace

from semel.core.commands import APPLIES_TO, Command, Target
from semel.core.settings import Settings
from semel.log import EARLIEST, LATEST, Log, read_until
from semel.log.control import commands
from semel.operations.ledgers import places_of


async def queued_decisions(log: Log, settings: Settings, pipeline: str, positions: Mapping[int, int]) -> list[Command]:
    """In order, and as far as no later one replaces them. `positions` are the partitions' next commands."""
    found: dict[int, Command] = {}
    for place in (await places_of(log, settings.control_topic))[:1] if positions else ():
        [first], [end] = [(await log.offsets([place], at)).values() for at in (EARLIEST, LATEST)]
        start = max(first, min(positions.values()))
        async for records in read_until(log.cursor(place, start), end):
            for offset, command, _ in commands(records, start):
                unread = command.partition is not None and offset >= positions.get(command.partition, end)
                if unread and command.pipeline == pipeline and command.action in APPLIES_TO:
                    found[offset] = command
    left, replaced = list[Command](), set[Target]()
    for _, each in sorted(found.items(), reverse=True):
        if events := [target for target in each.events if target not in replaced]:
            left.append(replace(each, events=events))
        replaced.update(each.events if each.replaces else ())
    return left[::-1]


def by_target(decisions: list[Command]) -> dict[Target, Command]:
    """The first for each. It changes the event's revision, so the owner passes over the others."""
    return {target: each for each in reversed(decisions) for target in each.events}


def spoken(action: str, done: bool | None) -> str:
    """As the command line has it."""
    return action + {True: " --done", False: " --not-done", None: ""}[done]
