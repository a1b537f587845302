"""Write again what still matters in the control topic, so that all before that can be deleted."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from semel.core.commands import Command
from semel.core.errors import ConfigError
from semel.core.settings import Settings
from semel.engine.control.topic import Control
from semel.ledger.formats import OWNER, PROGRESS, Progress
from semel.ledger.owners import predates_erasing
from semel.log import Log
from semel.log.compacted import last_values
from semel.log.control import kept

_AT_ONCE = 32


async def queued(log: Log, settings: Settings, control: Control) -> set[int]:
    """The offsets of the commands that some partition has yet to apply, whether or not this app still has it."""
    contents, found = control.contents, set[int]()
    for pipeline in {address[0] for address, offsets in contents.offsets.items() if address and offsets}:
        try:
            positions = await _positions(log, settings.open_topic(pipeline)) if isinstance(pipeline, str) else {}
        except ConfigError:  # this worker may not read that ledger
            addresses = [address for address in contents.offsets if address[:1] == (pipeline,)]
            found.update(contents.between(addresses, 0, control.end))
            continue
        for number, position in positions.items():
            found.update(contents.between([(pipeline,), (pipeline, number)], position, control.end))
    return found


async def trim(log: Log, settings: Settings, control: Control, blank: Command, done: Collection[int] = ()) -> None:
    """`done` are the offsets of the erasures that have run their course, and of their `settled` record."""
    await control.catch_up()
    contents, before = control.contents, control.end
    record = replace(blank, action="trim", offsets={"before": before})
    # Not in a transaction: if this worker died in one, every later pause would be hidden until that timed out.
    pauses = contents.board.switches.values()
    outgoing = [kept(record, offset, each, in_force=each in pauses) for offset, each in contents.board.lasting]
    under_way = {*contents.erasures, *(contents.settled or ())[:1]}.difference(done)
    offsets = sorted(offset for offset in under_way | await queued(log, settings, control) if offset < before)
    async for offset, command in control.read_at(offsets):
        outgoing.append(kept(record, offset, command))
        if len(outgoing) >= _AT_ONCE:
            await log.append({control.place: outgoing})
            outgoing = []
    await log.append({control.place: [*outgoing, (None, record.encode(), ())]})
    await control.catch_up()


async def check_upgraded(log: Log, settings: Settings, pipelines: Iterable[str]) -> None:
    for pipeline in pipelines:
        if any(map(predates_erasing, (await last_values(log, settings.open_topic(pipeline), OWNER)).values())):
            raise ConfigError(f'The control topic is not trimmed while an earlier release runs "{pipeline}".')


async def _positions(log: Log, changelog: str) -> dict[int, int]:
    """Each partition's next command. A partition that has never run is left out, as it will heed no earlier one."""
    found = await last_values(log, changelog, PROGRESS)
    return {number: Progress.decode(data).commands for number, data in found.items() if data}
