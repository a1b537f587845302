"""A Debezium change for a test."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any, Literal

from semel.core.errors import ConfigError
from semel.formats.debezium.change import Change
from semel.formats.debezium.envelope import Debezium

_positions = count(1)


def change(
    op: Literal["c", "u", "d", "r", "t"],
    row: Mapping[str, Any] | None = None,
    *,
    before: Mapping[str, Any] | None = None,
    table: str = "public.items",
    primary_key: str | Sequence[str] = "id",
    lsn: int | None = None,
) -> Change:
    """A change to a PostgreSQL table, with no schema, for `event` or `send`. For a delete, `row` is the one that goes.

    Each is later than those made before it, unless `lsn` says otherwise.
    """
    if (row is None) != (op == "t"):
        raise ConfigError('row: a truncate ("t") has none, and any other change has one.')
    schema, _, name = table.rpartition(".")
    source = {"connector": "postgresql", "name": "test", "schema": schema or "public", "table": name}
    rows = {"before": row, "after": None} if op == "d" else {"before": before, "after": row}
    envelope: dict[str, Any] = {side: each and dict(each) for side, each in rows.items()}
    envelope |= {"source": source | {"lsn": lsn or next(_positions)}, "op": op}
    columns = [primary_key] if isinstance(primary_key, str) else list(primary_key)
    return Debezium(primary_key=columns).open(envelope, None, None, None, ())
