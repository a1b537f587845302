"""What changes make of one row, in whatever order they come. No I/O.

A row remembers the position of its last delete and of its last change. A large value that the last change left out
has a position of its own, that of the change which wrote it. A change writes only what is not newer than itself.

A changed primary key is a delete and a create in two lanes. The delete leaves the old row's values with the new key,
and the create takes from there those that it lacks. They stay until that key is deleted, so that an emptied target
can be built again.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from semel import Reject
from semel.steps import NotYet
from semel_processors.sql.mirror.edits import Edit, Values

#: A position before all others.
NEVER = ""

OLD_KEY_LAGS = "the row's primary key has changed, and the delete of its old key has yet to come."
_SNAPSHOT = "Have the connector take a snapshot of the row, and discard this event."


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
    #: What old keys have left for this one, by their place in the log.
    carried: dict[str, dict[str, Stored]] | None = None
    #: What the target has, if a delete may have to carry it.
    old: dict[str, Stored] = field(default_factory=dict)

    # What has to be written.
    values: Values | None = None
    removed: bool = False
    advanced: bool = False
    carries_other: bool = False

    @property
    def exists(self) -> bool:
        return self.stored or self.values is not None

    def put(self, edit: Edit, origin: "Row | None", columns: Collection[str]) -> bool:
        """Returns whether the change is news. `origin` is the row's old key, if it has just had another.

        `columns` are those that the target can take.
        """
        position = edit.change.position
        if position <= self.deleted:
            return False
        if position < self.position:
            self._fill_in(edit, position)
            return False
        values, kept, news = edit.values, None, position > self.position
        unchanged = edit.unchanged and edit.unchanged.intersection(columns)
        if origin is not None:
            values = {**values, **self._take(unchanged, position, origin, news)}
        elif unchanged:
            if not self.exists:
                raise Reject(
                    f'the change leaves "{min(unchanged)}" as it was, but the target has no such row. {_SNAPSHOT}'
                )
            kept = {name: (self.kept or {}).get(name, self.position) for name in unchanged}
        self.values = values if self.values is None else {**self.values, **values}
        self.position, self.kept, self.advanced = position, kept, True
        return news

    def delete(self, position: str, heir: "Row | None") -> None:
        """`heir` is the row's new key. Nothing else of this batch may have come before such a delete."""
        if position <= self.deleted:
            return
        self.deleted, self.advanced = position, True
        if self.carried:
            self.carried = {at: values for at, values in self.carried.items() if at >= _place(position)}
            self.carries_other = True
        if position < self.position:
            return  # the key has been used again
        if heir is not None and self.stored and (heir is self or max(heir.position, heir.deleted) < position):
            heir.carried, heir.carries_other = {**(heir.carried or {}), _place(position): self.old}, True
        self.removed |= self.stored
        self.stored, self.values, self.position, self.kept = False, None, NEVER, None

    def _fill_in(self, edit: Edit, position: str) -> None:
        """An older change still gives the large values that all later ones left out."""
        kept = self.kept or {}
        values = {name: edit.values[name] for name, at in kept.items() if at <= position and name in edit.values}
        if values:
            self.values = {**(self.values or {}), **values}
            self.kept, self.advanced = kept | dict.fromkeys(values, position), True

    def _take(self, unchanged: frozenset[str], position: str, origin: "Row", news: bool) -> Values:
        if self.carried and (left := self.carried.get(_place(position))) is not None:
            taken = {name: value for name, value in left.items() if name in unchanged}
            self.carried[_place(position)] = taken
            self.carries_other |= len(taken) < len(left)
            return taken
        if not (unchanged and news):
            return {}
        if origin.lags(position):
            raise NotYet(OLD_KEY_LAGS)
        raise Reject(
            f'the row\'s primary key has changed and "{min(unchanged)}" has not, but the target did not have '
            f"the row under its old key. {_SNAPSHOT}"
        )

    def lags(self, position: str) -> bool:
        """Whether this key's lane has yet to come to a position."""
        return max(self.position, self.deleted) < _place(position)


def _place(position: str) -> str:
    """What the two halves of a changed primary key have in common: a position ends with the rank of its op."""
    return position[:-1]
