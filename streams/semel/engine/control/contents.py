"""What a worker remembers of the control topic: the switches, and where each owner's commands are."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Sequence

from semel.core.commands import Command, Target
from semel.log import Record
from semel.log.control import Switchboard, commands
from semel.log.readings import ACTIONS, Readings

#: Whose owners a command is for: every partition's, those of a pipeline, or that of a pipeline's one partition.
Address = tuple[str | int | None, ...]


def address(command: Command) -> Address:
    whole = (command.pipeline,)
    return {"resume": (), "replay": whole, "erase": whole}.get(command.action, (command.pipeline, command.partition))


class Contents:
    """Of the topic from the offset `first` on. Commands go by the offsets that they first had."""

    def __init__(self, first: int) -> None:
        self.first = first
        self.board = Switchboard()
        self.readings = Readings()
        self.pauses: set[str] = set()  # their ids
        self.offsets: defaultdict[Address, list[int]] = defaultdict(list)  # so that no partition reads another's
        #: The pipeline of each erasure whose content may still be on a broker.
        self.erasures: dict[int, str | None] = {}
        #: The record that says which of those every partition has applied, and since when.
        self.settled: tuple[int, Command] | None = None
        #: For an event, the latest decision that replaces the earlier ones.
        self.replacing: dict[Target, int] = {}
        self.trim: Command | None = None
        #: The time of the oldest record that no trim has dealt with.
        self.oldest: float | None = None
        self._places: dict[int, int] = {}  # where each command's latest copy is

    @property
    def trimmed(self) -> int:
        """Nothing that matters is lost if the topic begins here."""
        return self.trim.offsets.get("before", 0) if self.trim else 0

    def place(self, offset: int) -> int:
        return self._places.get(offset, offset)

    def is_replaced(self, offset: int, target: Target) -> bool:
        return self.replacing.get(target, offset) > offset

    def between(self, addresses: Iterable[Address], start: int, end: int) -> list[int]:
        known = [self.offsets.get(each, []) for each in addresses]
        return sorted(at for some in known for at in some[bisect_left(some, start) : bisect_left(some, end)])

    def add(self, records: Sequence[Record]) -> None:
        for offset, command, record in commands(records, self.first):
            self.oldest = self.oldest or record.timestamp / 1000
            self.board.add(offset, command)
            self.readings.add(offset, command)
            if command.action == "trim":
                self._trim(command, record)
            elif command.action == "pause":
                self.pauses.add(command.id)
            elif command.action not in ACTIONS:
                if offset not in self._places:
                    self._note(offset, command)
                self._places[offset] = record.offset

    def _note(self, offset: int, command: Command) -> None:
        if command.action == "settled":
            self.settled = offset, command
            return
        insort(self.offsets[address(command)], offset)
        if command.action == "erase":
            self.erasures[offset] = command.pipeline
        for target in command.events if command.replaces else ():
            self.replacing[target] = max(offset, self.replacing.get(target, offset))

    def _trim(self, trim: Command, record: Record) -> None:
        if not self.trimmed <= (before := trim.offsets.get("before", -1)) <= record.offset:
            return
        self.trim, self.oldest = trim, record.timestamp / 1000
        self._places = left = {offset: place for offset, place in self._places.items() if place >= before}
        for offsets in self.offsets.values():
            offsets[:] = filter(left.__contains__, offsets)
        self.erasures = {offset: pipeline for offset, pipeline in self.erasures.items() if offset in left}
        self.replacing = {target: offset for target, offset in self.replacing.items() if offset in left}
        self.settled = self.settled if self.settled and self.settled[0] in left else None
