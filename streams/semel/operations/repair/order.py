"""Turn a history's lanes into a repair's items, in the order in which an owner takes them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice, pairwise
from typing import NamedTuple

from semel.ledger.repairs import RUN, Item
from semel.operations.repair.history import Accepted, History
from semel.pipeline.stage import Stage

#: So many long lanes take turns, which lets their calls run side by side.
_TOGETHER = 16


class Calls(NamedTuple):
    """How many events of a repair call one step."""

    step: str
    calls: int
    later: int  # of those, the ones for later events
    at_most: bool  # a result or a `once_per` may spare some


class Items:
    """`follow` is as a `Repair` has it. The counts are complete once every partition has been gone through."""

    def __init__(self, history: History, stages: Sequence[Stage], follow: Mapping[str, Sequence[str]]) -> None:
        self._history = history
        self._stages = stages
        self._follow = follow
        self._overwriting = {each for needed in follow.values() for each in needed}  # with what those read
        self.lanes = self.chosen = self.later = 0
        #: Chosen events that would overwrite what a later one wrote, where that one cannot run again.
        self.left_out = 0
        self.calls: Counter[str] = Counter()  # by the steps' first names
        self.later_calls: Counter[str] = Counter()  # of those

    def of(self, partition: int) -> Iterator[Item]:
        long: list[Iterator[Item]] = []
        for events in self._history.lanes(partition):
            items = _flagged(self._items(events))
            head = list(islice(items, RUN))
            self.lanes += bool(head)
            if not head or head[-1].last:
                yield from head
            else:
                long.append(chain(head, items))
            if len(long) == _TOGETHER:
                yield from _in_turns(long)
                long = []
        yield from _in_turns(long)

    def _items(self, events: Callable[[], Iterator[Accepted]]) -> Iterator[Item]:
        floor = max((n for n, each in enumerate(events()) if each.unusable), default=-1) if self._follow else -1
        touched, taken = set[str](), set[tuple[str, ...]]()
        for number, event in enumerate(self._debounced(events())):
            item = event.item
            if number <= floor or event.unusable:
                self.left_out += event.chosen
                continue
            if event.chosen and not item.steps:
                touched.update(self._follow)
            elif not event.chosen:
                if not (again := [step for step in item.steps if step in touched and step not in event.unwanted]):
                    continue
                wanted = {each for step in again for each in self._follow[step]}
                item.steps = tuple(step for step in item.steps if step in wanted)
            elif event.outside:
                item.steps = tuple(s for s in item.steps if s in self._overwriting or s not in event.outside)
                if not item.steps:
                    continue
            called = [step for step in item.steps if step not in event.unwanted]
            if item.steps and not called:
                continue
            if not self._follow.keys().isdisjoint(called):
                touched.update(self._follow)  # they may share a target
            for step in called:
                if step not in event.once or (step, *event.once[step]) not in taken:
                    self.calls[step] += 1
                    self.later_calls[step] += not event.chosen
            taken.update((step, *value) for step, value in event.once.items() if step in called)
            self.chosen, self.later = self.chosen + event.chosen, self.later + (not event.chosen)
            yield item

    def _debounced(self, events: Iterator[Accepted]) -> Iterator[Accepted]:
        for stage in self._stages:
            if stage.debounce:
                events = _giving_way(
                    events, stage.first_name, 1000 * stage.debounce, 1000 * (stage.debounce_max or 1e12)
                )
        return events


def _giving_way(events: Iterator[Accepted], step: str, wait: float, most: float) -> Iterator[Accepted]:
    """An event that is not known to have run a step with `debounce` gives way to the next, as it would have."""
    began = None
    for event, later in pairwise(chain(events, [None])):
        assert event is not None
        item, time = event.item, event.item.timestamp
        began = time if began is None else began
        heir = later.item.timestamp if later and step in later.item.steps and step not in later.unwanted else None
        if heir is None or step in event.passed or not time - wait < heir < min(time + wait, began + most):
            began = None
        elif others := tuple(each for each in item.steps if each != step):
            item.steps = others
        else:
            event.unwanted = [step]
        yield event


def _flagged(items: Iterator[Item]) -> Iterator[Item]:
    for number, (item, later) in enumerate(pairwise(chain(items, [None]))):
        assert item is not None
        item.first, item.last = not number, later is None
        yield item


def _in_turns(lanes: list[Iterator[Item]]) -> Iterator[Item]:
    while lanes:
        runs = [list(islice(lane, RUN)) for lane in lanes]
        yield from chain.from_iterable(runs)
        lanes = [lane for lane, run in zip(lanes, runs, strict=True) if not run[-1].last]
