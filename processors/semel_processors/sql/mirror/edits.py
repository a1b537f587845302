"""What an event asks of the target, with the step's `columns` applied."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from semel import Event, Reject
from semel.steps import Change, Column, Expression, is_released, is_tombstone, parsed
from semel_processors.sql.mirror.overrides import UNCHANGED, evaluate, with_row

NO_ENVELOPE = 'sql_mirror writes change events. Set envelope = "debezium" on the pipeline.'

Action = Literal["put", "delete", "truncate"]
Values = Mapping[str, Any]

_ACTIONS: dict[str, Action] = {"r": "put", "c": "put", "u": "put", "d": "delete", "t": "truncate"}
_NONE: frozenset[str] = frozenset()


@dataclass(slots=True)
class Document:
    """JSON as its source wrote it: text, or a list of texts for an array. Its null is not SQL's."""

    text: Any


@dataclass(slots=True)
class Edit:
    action: Action
    change: Change
    key: Values
    values: Values
    #: The columns that `values` lacks, because the source did not send them again.
    unchanged: frozenset[str] = _NONE
    #: For half of a changed primary key, the other half's key.
    other: Values | None = None
    released: bool = False

    @property
    def source(self) -> str:
        """The source table after its connector's `topic.prefix`, since another server's positions mean nothing here."""
        return f"{self.change['source']['name']}.{self.change.table}"

    @property
    def columns(self) -> Sequence[Column] | None:
        """To create in the target. MySQL's TIME is a span of up to 838 hours either way."""
        columns = self.change.columns
        if columns is None or self.change["source"]["connector"] == "postgresql":
            return columns
        return [column._replace(type="interval") if column.type == "time" else column for column in columns]


class Reader:
    def __init__(self, primary_key: Sequence[str], overrides: Mapping[str, Expression]) -> None:
        self._primary_key = primary_key
        self._overrides = overrides

    def read(self, event: Event) -> Edit | None:
        """None for a tombstone, whose delete has come before it."""
        change = parsed(event)
        if not isinstance(change, Change):
            if is_tombstone(event):
                return None
            raise Reject(NO_ENVELOPE)
        action = _ACTIONS[change["op"]]
        if action == "truncate":
            return Edit(action, change, {}, {}, released=is_released(event))
        if not (key := change.row_key):
            raise Reject(f"{change.table} has no primary key. Name the columns that identify a row in the envelope.")
        other = change.moved_to if action == "delete" else change.moved_from
        if self._overrides:
            key, other = self._key(event, key), other and self._key(event, other)
        if action == "delete":
            return Edit(action, change, key, {}, _NONE, other)
        values, unchanged = change["after"], change.unchanged
        if unchanged and not other and change["op"] == "c":
            raise Reject(
                f'the new row has a placeholder for "{min(unchanged)}", and no header that tells its old primary key. '
                "Set the connector's header.converter to org.apache.kafka.connect.json.JsonConverter."
            )
        if change.json_texts or unchanged or self._overrides:
            values, unchanged = self._values(event, change, key)
        return Edit(action, change, key, values, unchanged, other)

    def _key(self, event: Event, key: Values) -> Values:
        """A delete has no `after`, so the expressions of the key's columns are given the key in its place."""
        names = [name for name in self._primary_key or key if name in self._overrides]
        return {**key, **{name: self._overrides[name].evaluate(with_row(event, key)) for name in names}}

    def _values(self, event: Event, change: Change, key: Values) -> tuple[Values, frozenset[str]]:
        after, unchanged = change["after"], set(change.unchanged)
        values = {**after, **{name: Document(text) for name, text in change.json_texts.items()}}
        for name, expression in self._overrides.items():
            values[name] = value = key[name] if name in key else evaluate(name, expression, event, change)
            (unchanged.add if value is UNCHANGED else unchanged.discard)(name)
            if value is None and after.get(name) == "null" and "parse_json" in expression.text:
                values[name] = Document("null")
        for name in unchanged:
            values.pop(name, None)
        return values, frozenset(unchanged)
