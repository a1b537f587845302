"""Make the records of which every partition has one, from those of the old partitions."""

from collections.abc import Iterable, Iterator, Mapping

from semel.core.json import dumps, loads
from semel.ledger.formats import CONTROL, ERASURE, OWNERS, REDRIVEN, SCRUB, STEP_NAMES, Progress
from semel.ledger.history import StepHistory
from semel.ledger.owners import Owners
from semel.log import Topic, TopicPartition
from semel.operations.repartition.former import Former
from semel.operations.repartition.workspace import Workspace

#: In `Progress.items`: every item of the record.
_WHOLE = 1 << 31


def move_marks(workspace: Workspace, partitions: int) -> None:
    for key, value in _for_all(workspace):
        for number in range(partitions):
            workspace.put(number, key, value)
    owners = {number: Owners.decode(data) for number, data in workspace.values(OWNERS).items()}
    first_names = {name: first for each in owners.values() for name, first in each.first_names.items()}
    for number in range(partitions if owners else 0):
        heirlooms = (each.last_steps for old, each in owners.items() if old % partitions == number)
        last_steps = {run: step for each in heirlooms for run, step in each.items()}
        workspace.put(number, OWNERS, Owners(last_steps, first_names).encode())
    for key, values in workspace.copies(REDRIVEN):  # their readers look in every partition
        workspace.put(min(values) % partitions, key, max(values.values(), key=lambda data: loads(data).get("at", 0)))


def _for_all(workspace: Workspace) -> Iterator[tuple[bytes, bytes]]:
    for kind in ERASURE, SCRUB[0]:
        yield from ((key, max(values.values())) for key, values in workspace.copies(kind))
    if controls := workspace.values(CONTROL):
        yield CONTROL, dumps(min(map(loads, controls.values()), key=lambda each: each[1]))
    if histories := list(map(StepHistory.decode, workspace.values(STEP_NAMES).values())):
        versions = dict.fromkeys(tuple(version) for each in reversed(histories) for version in reversed(each.versions))
        stateful = sorted({name for each in histories for name in each.stateful})
        removed = sorted({name for each in histories for name in each.removed})
        yield STEP_NAMES, StepHistory(list(map(list, reversed(versions))), stateful, removed).encode()


def forget_remade(former: Former, sources: Mapping[str, Topic]) -> None:
    """As each partition's next owner would."""
    for progress in former.progress.values():
        for name, topic in sources.items():
            if topic.replaces(progress.topics.get(name)):
                progress.forget(name)
                progress.topics[name] = topic.id


def progress_of(
    former: Former,
    sources: Mapping[str, Topic],
    number: int,
    partitions: int,
    unjudged: Mapping[str, int],
    *,
    partitioned: bool,
) -> Progress:
    """For one new partition, but for its lane topic, its lanes and its commands. `unjudged` is a `Rerouter`'s."""
    olds = list(former.progress.values()) or [Progress()]
    new = Progress(
        group=next(filter(None, (each.group for each in olds)), ""),
        born=min(each.born for each in olds),
        purges={at: max(each.purges[at] for each in olds) for at in _in_all(each.purges for each in olds)},
        oldest=min(each.oldest for each in olds),
        horizon=max(each.horizon for each in olds),
        adopting=sorted({mark for each in olds for mark in each.adopting}),
        repartitions=former.repartitions + 1,
    )
    # A topic that some partition has yet to meet still begins at the pipeline's `start`.
    met = _in_all(former.progress.get(old, Progress()).topics for old in range(former.partitions or 1))
    new.topics = {name: olds[0].topics[name] for name in sources if name in met}
    for place in (TopicPartition(name, n) for name, topic in sources.items() for n in range(topic.partitions)):
        name, reader, reads = str(place), former.reader_of(place), place.partition % partitions == number
        if reads:
            for offsets, old in (
                (new.positions, reader.positions),
                (new.furthest, reader.furthest),
                (new.barrier, reader.barrier),
            ):
                offsets.update({name: old[name]} if name in old else {})
        if reads or not partitioned:
            _merge_judged(new, name, olds, None if partitioned else reader.furthest.get(name, 0), unjudged)
    return new


def _merge_judged(
    new: Progress, name: str, olds: list[Progress], routed: int | None, unjudged: Mapping[str, int]
) -> None:
    """Each old partition had come to its own offset. Only before the first record that waits had they all."""
    judged, item = max((each.judged.get(name, 0), each.items.get(name, 0)) for each in olds)
    earlier = max(each.judged_earlier.get(name, 0) for each in olds)
    if routed is not None:
        sure = min(routed, unjudged.get(name, routed), *(each.unjudged.get(name, routed) for each in olds))
        earlier, item = min(earlier, sure), _WHOLE
        if new.horizon:
            new.unjudged[name] = sure
    if judged:
        new.judged[name] = judged
        if any(name in each.items for each in olds):
            new.items[name] = item
    if earlier:
        new.judged_earlier[name] = earlier


def _in_all(mappings: Iterable[Mapping[str, object]]) -> list[str]:
    first, *others = mappings
    return [name for name in first if all(name in each for each in others)]
