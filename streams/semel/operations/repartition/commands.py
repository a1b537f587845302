"""Address the commands that wait in the control topic to the new partitions, and sum up the repairs."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import msgspec

from semel.core.commands import APPLIES_TO, Command, Target
from semel.core.json import loads
from semel.core.settings import Settings
from semel.ledger.formats import CONTROL, REPAIR, STAMP_SIZE
from semel.ledger.ledger import key_ids, receipt_key
from semel.ledger.repairs import RepairState
from semel.log import Log
from semel.log.control import commands
from semel.operations.copies import unwatched
from semel.operations.ledgers import offsets_of
from semel.operations.repartition.former import Former, read_spans
from semel.operations.repartition.keys import Keys
from semel.operations.repartition.workspace import Workspace
from semel.pipeline.pipeline import Pipeline

_CUT_SHORT = "a repartition has cut it short. Start it again"


class Queue:
    """The commands that some old partition has yet to apply, of those before the offset `end`."""

    def __init__(self, workspace: Workspace, former: Former, pipeline: Pipeline) -> None:
        self._workspace = workspace
        self._former = former
        self._pipeline = pipeline
        self._suffix = f"/{former.repartitions + 1}"  # of the ids that it gives
        self._waiting: dict[int, tuple[Command, list[int]]] = {}
        self.end = 0

    @classmethod
    async def read(cls, log: Log, settings: Settings, pipeline: Pipeline, workspace: Workspace, former: Former) -> Self:
        queue, name = cls(workspace, former, pipeline), settings.control_topic
        spans = {place: span for place, span in (await offsets_of(log, [name])).items() if place.partition == 0}
        [span], [topic] = spans.values(), (await log.topics([name])).values()
        ids = {number: loads(data)[0] for number, data in workspace.values(CONTROL).items()}
        positions = {
            number: 0 if topic.replaces(ids.get(number)) or each.commands > span.stop else each.commands
            for number, each in former.progress.items()
        }
        async for _, records in read_spans(log, spans if positions else {}, "", unwatched):
            for offset, command, _record in commands(records, span.start):
                queue._add(offset, command, positions)
        queue.end = span.stop
        return queue

    def readdressed(self, seen: Keys, partitions: int) -> Iterator[Command]:
        """In their order. Each has a new id, since another old partition may have left a receipt for the old one."""
        for _, (command, numbers) in sorted(self._waiting.items()):
            anew = replace(command, id=command.id + self._suffix)
            if command.action == "erase":
                yield anew
            elif command.action == "replay":
                left = {place: at for place, at in command.offsets.items() if self._reader(place) in numbers}
                yield replace(anew, offsets=left)
            elif command.action in (*APPLIES_TO, "report"):
                shares = defaultdict[int, list[Target]](list)
                for target in command.events[self._begun(command, numbers[0]) :]:
                    if target.id:
                        homes = seen.homes(bytes.fromhex(target.id)) or [numbers[0] % partitions]
                    else:
                        # A share for a partition without the key does nothing, and must not reach one that has it.
                        [id] = key_ids([target.key], self._pipeline.key_version)
                        homes = [*seen.heirs(id, numbers[0])] if numbers[0] in self._workspace.values(id) else []
                    for home in homes:
                        shares[home].append(target)
                yield from (replace(anew, partition=home, events=events) for home, events in shares.items())

    def unfinished_repairs(self) -> list[str]:
        return [id for id, shares in self._repairs().items() if any(each.ended is None for each in shares)]

    def ended_repairs(self, now: float) -> Iterator[RepairState]:
        """One state for each. Its items are in the old partitions' order, so no repair can go on."""
        for shares in self._repairs().values():
            errors = (each.error or (_CUT_SHORT if each.ended is None else None) for each in shares)
            yield msgspec.structs.replace(
                shares[0],
                repair=replace(shares[0].repair, events=sum(each.repair.events for each in shares)),
                through=True,
                taken=sum(each.taken for each in shares),
                open=0,
                awaiting=0,
                outcomes=dict(sum((Counter(each.outcomes) for each in shares), Counter[str]())),
                unfinished=[],
                behind=[],
                cancelled_by=next(filter(None, (each.cancelled_by for each in shares)), None),
                waits=None,
                error=next(filter(None, errors), None),
                ended=max(each.ended or now for each in shares),
            )

    def _add(self, offset: int, command: Command, positions: dict[int, int]) -> None:
        if command.pipeline != self._pipeline.name or command.id.endswith(self._suffix):  # an earlier try wrote that
            return
        numbers = [*positions] if command.action in ("erase", "replay") else [command.partition]
        unread = [n for n in numbers if n is not None and offset >= positions.get(n, min(positions.values()))]
        receipts = self._workspace.values(receipt_key(command.id)) if unread and command.id else {}
        if left := [number for number in unread if number not in receipts]:
            self._waiting[offset] = command, left

    def _begun(self, command: Command, number: int) -> int:
        data = self._workspace.values(receipt_key(command.id, "begun")).get(number) if command.id else None
        return int(loads(data[STAMP_SIZE:])[0]) if data else 0

    def _reader(self, place: str) -> int:
        return int(place.rpartition("/")[2]) % self._former.partitions

    def _repairs(self) -> dict[str, list[RepairState]]:
        found = defaultdict[str, list[RepairState]](list)
        for _, _, data in self._workspace.old(REPAIR):
            found[(state := RepairState.decode(data)).id].append(state)
        for command, _ in self._waiting.values():
            if command.repair:
                found[command.id].append(RepairState.of(command))
        return found
