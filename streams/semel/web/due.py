"""Tell the open events that only want a turn from those that no number of workers would finish sooner."""

from semel.ledger.formats import Entry, lane_prefix
from semel.operations.standing.waits import Waits
from semel.pipeline.pipeline import Pipeline


class Due:
    """Is shown one partition's entries in the order of their keys, which is each lane's own order."""

    def __init__(self, pipeline: Pipeline, now: float) -> None:
        self._waits = Waits(pipeline, (), now)
        self._held_up = b""

    def __call__(self, key: bytes, entry: Entry) -> bool:
        lane = lane_prefix(key)
        if lane == self._held_up or (brief := self._waits.brief(entry)) is None:
            return False
        kind = brief.own.kind if brief.own else "ready"
        if brief.stuck or kind not in ("ready", "delayed"):  # a delay alone lets the rest of its lane go on
            self._held_up = lane
            return False
        return kind == "ready"
