"""Read what is paused."""

from semel.core.commands import Command, Switches
from semel.core.settings import Settings
from semel.log import EARLIEST, Log
from semel.log.control import Switchboard, commands
from semel.operations.ledgers import places_of, read_all


async def pauses(log: Log, settings: Settings) -> list[Command]:
    """Every pause that is in force."""
    return list((await switches(log, settings)).values())


async def switches(log: Log, settings: Settings) -> Switches:
    """What is paused."""
    board = Switchboard()
    for place in (await places_of(log, settings.control_topic))[:1]:
        [first] = (await log.offsets([place], EARLIEST)).values()
        async for records in read_all(log, place):
            for offset, command, _ in commands(records, first):
                board.add(offset, command)
    return board.switches
