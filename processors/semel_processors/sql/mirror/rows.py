"""What changes make of one row, in whatever order they come. No I/O.

A row remembers the position of its last delete and of its last change. A large value that the last change left out
has a position of its own, that of the change which wrote it. A change writes only what is not newer than itself.

A changed primary key is a delete and a create in two lanes. The delete leaves the old row's values with the new key,
and the create takes from there those that it lacks. They stay until that key is deleted, so that an emptied target
can be built again.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from semel import Reject
from semel.steps import Change, NotYet
from semel_processors.sql.mirror.edits import Edit, Values

#: A position before all others.
NEVER = ""

OLD_KEY_LAGS = (
    "the row's primary key has changed, and the delete of its old key has yet to come. "
    "If this lasts, `semel list` shows the failed or held event of the old key that holds it up. Settle that one."
)
_SNAPSHOT = "Have the connector take a snapshot of the row, and discard this event."


def check_overtaken(change: Change, stored: str) -> None:
    """Before a change is passed over for lying below `stored`."""
    if change.contradicts(stored):
        raise Reject(
            "the change is earlier in the source's log than what the target has, but later in time. So that log has "
            "started again, as after a failover or a restore. Take a snapshot under a new topic.prefix, and build "
            "the mirror again."
        )


@dataclass(slots=True)
class Stored:
    """A value as the target had it, which needs no fit."""

    value: Any


@dataclass(slots=True)
class Row:
    key: tuple[Any, ...]
    #: Whether the target has it, and may keep it for an UPDATE.
    stored: bool = False
    position: str = NEVER
    deleted: str = NEVER
    #: The positions of the columns that are older than the row.
    kept: dict[str, str] | None = None
    #: The source's columns that a failed change had values for, and its position. It may be discarded.
    missed: dict[str, str] | None = None
    #: What old keys have left for this one, by position.
    carried: dict[str, dict[str, Stored]] | None = None
    #: What the target has, if a delete may have to carry it.
    old: dict[str, Stored] | None = None

    # What has to be written.
    values: Values | None = None
    removed: bool = False
    advanced: bool = False
    carries_other: bool = False

    def put(self, edit: Edit, origin: "Row | None", columns: Collection[str]) -> bool:
        """Returns whether the change is news. `origin` is the row's old key, if it has just had another.

        `columns` are those that the target can take.
        """
        position = edit.change.position_over(self._latest)
        # The halves of a changed key tie, and to the target their keys may be one, as A and a can be.
        if position < self.deleted or (position == self.deleted and origin is None):
            check_overtaken(edit.change, self._latest)
            return False
        if position < self.position:
            check_overtaken(edit.change, self._latest)
            self._fill_in(edit)
            return False
        values, kept, news = edit.values, None, position > self.position
        left_out = edit.change.unchanged
        unchanged = edit.unchanged and edit.unchanged.intersection(columns)
        if origin is not None:
            values = {**values, **self._take(unchanged, edit.change, origin, news)}
        elif unchanged:
            if not self.stored and self.values is None:
                raise Reject(
                    f'the change leaves "{min(unchanged)}" as it was, but the target has no such row. {_SNAPSHOT}'
                )
            if stale := [name for name, at in (self.missed or {}).items() if at < position and name in left_out]:
                raise Reject(
                    f'the change leaves "{min(stale)}" as it was, but the target missed an earlier change to it, '
                    f"which failed and was discarded. {_SNAPSHOT}"
                )
            kept = {name: (self.kept or {}).get(name, self.position) for name in unchanged}
        if self.missed:
            self.missed = {name: at for name, at in self.missed.items() if at > position or name in left_out}
        self.values = values if self.values is None else {**self.values, **values}
        self.position, self.kept, self.advanced = position, kept, True
        return news

    def miss(self, change: Change) -> None:
        """A change has failed. Until it or a later one writes a column, that column's value may be stale."""
        if self.stored and (position := change.position_over(self._latest)) > self.position:
            sent = change["after"].keys() - change.unchanged
            self.missed, self.advanced = {**(self.missed or {}), **dict.fromkeys(sorted(sent), position)}, True

    def delete(self, change: Change, heir: "Row | None") -> None:
        """`heir` is the row's new key. Nothing else of this batch may have come before such a delete."""
        check_overtaken(change, self._latest)
        if (position := change.position_over(self._latest)) <= self.deleted:
            return
        self.deleted, self.advanced = position, True
        if self.carried:
            self.carried = {at: values for at, values in self.carried.items() if at >= change.position}
            self.carries_other = True
        if position <= self.position:
            return  # the key has been used again
        if heir is not None and self.stored and (heir is self or heir.lags(change)):
            left = {name: value for name, value in (self.old or {}).items() if name not in (self.missed or ())}
            heir.carried, heir.carries_other = {**(heir.carried or {}), change.position: left}, True
        self.removed |= self.stored
        self.stored, self.values, self.position, self.kept, self.missed = False, None, NEVER, None, None

    def lags(self, change: Change) -> bool:
        """Whether this key's lane has yet to come to a change's position."""
        return self._latest < change.position_over(self._latest)

    @property
    def _latest(self) -> str:
        return self.position if self.position > self.deleted else self.deleted

    def _fill_in(self, edit: Edit) -> None:
        """An older change still gives the large values that all later ones left out."""
        kept = self.kept or {}
        for name, at in kept.items():
            if name in edit.values and at <= (position := edit.change.position_over(at)):
                self.values = {**(self.values or {}), name: edit.values[name]}
                kept[name], self.advanced = position, True

    def _take(self, unchanged: frozenset[str], change: Change, origin: "Row", news: bool) -> Values:
        left = (self.carried or {}).get(change.position)
        if self.carried and left is not None and (unchanged <= left.keys() or not news):
            taken = self.carried[change.position] = {name: left[name] for name in left if name in unchanged}
            self.carries_other |= len(taken) < len(left)
            return taken
        if not (unchanged and news):
            return {}
        if origin.lags(change):
            raise NotYet(OLD_KEY_LAGS, lane=change.old_lane)
        raise Reject(
            f'the row\'s primary key has changed and "{min(unchanged.difference(left or ()))}" has not, but the '
            f"target did not have the row under its old key, or had missed a change to that value. {_SNAPSHOT}"
        )
