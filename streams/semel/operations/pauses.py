"""Read what is paused."""

from semel.core.commands import APPLIES_TO, Command, Switches
from semel.core.settings import Settings
from semel.log import EARLIEST, Log
from semel.log.control import Switchboard, commands
from semel.log.readings import Readings
from semel.operations.ledgers import places_of, read_all

#: How their records begin. They can be large, and are not worth decoding here.
_DECISIONS = tuple(b'{"action":"%b"' % verb.encode() for verb in APPLIES_TO)


async def pauses(log: Log, settings: Settings) -> list[Command]:
    """Every pause that is in force. Those of a `pause_when` come last, and have an `origin`."""
    by_people, by_queries = await switches(log, settings)
    return [*by_people.values(), *by_queries]


async def switches(log: Log, settings: Settings) -> tuple[Switches, list[Command]]:
    """What people have paused, and what each `pause_when` has."""
    board, readings = Switchboard(), Readings()
    for place in (await places_of(log, settings.control_topic))[:1]:
        [first] = (await log.offsets([place], EARLIEST)).values()
        async for records in read_all(log, place):
            others = [each for each in records if not (each.value or b"").startswith(_DECISIONS)]
            for offset, command, _ in commands(others, first):
                board.add(offset, command)
                readings.add(offset, command)
    return board.switches, list(readings.pauses.values())
