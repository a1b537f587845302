"""Read a Debezium record as a `Change`, and give a pipeline its key and lane."""

import json
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from semel.core.errors import ConfigError, Invalid
from semel.core.event import Headers
from semel.core.expressions import Expression
from semel.core.json import loads
from semel.core.options import checked
from semel.core.placeholders import is_placeholder
from semel.formats.codec import Codec
from semel.formats.debezium.change import Change
from semel.formats.debezium.identity import COMPARED, KEY, LANE, WHOLE_TABLE, row_name
from semel.formats.debezium.positions import place_of
from semel.formats.debezium.rows import MISSHAPEN, Plan, Row, unwrapped

_OPS = ("c", "u", "d", "r", "t")
_NONE: frozenset[str] = frozenset()
_NEW_KEY, _OLD_KEY = "__debezium.newkey", "__debezium.oldkey"
_ROUTED_FROM = "__dbz__physicalTableIdentifier"  # `ByLogicalTableRouter` adds it to keys, and it is no column


class Debezium:
    """Its arguments are the options of the `envelope` table."""

    key: Sequence[Expression] = (KEY,)
    order_by: Sequence[Expression] = (LANE,)
    compare: Sequence[Expression] = (COMPARED,)

    @checked
    def __init__(self, *, primary_key: str | list[str] | None = None) -> None:
        if primary_key is not None and not primary_key:
            raise ConfigError("primary_key: it is empty. Name at least one column.")
        self.primary_key = [primary_key] if isinstance(primary_key, str) else primary_key

    def open(self, value: Any, codec: Codec | None, key: Any, key_codec: Codec | None, headers: Headers) -> Change:
        """From what the formats gave for a record's value and key. Raises `Invalid`."""
        payload, plan = unwrapped(value, codec, envelope=True)
        if not _is_change(payload):
            raise Invalid(_what_else(payload))
        key, key_plan = unwrapped(key, key_codec)
        change = Change(payload)
        try:
            _read_rows(change, plan)
            self._identify(change, payload, key, key_plan)
        except MISSHAPEN:
            raise Invalid(
                "its source or its row is not as Debezium writes it. Check what changed the record."
            ) from None
        if plan and change["source"].get("snapshot") == "false":  # Debezium leaves it null, and this is its default
            plan.warn_of_defaults(change.table)
        change.moved_to = change.moved_from = change.old_lane = None
        if headers and change["op"] in "cd":
            named = dict(headers)
            if new := _other_key(named.get(_NEW_KEY), key_plan or plan, change.row_key or {}):
                change.moved_to, _ = new
            if old := _other_key(named.get(_OLD_KEY), key_plan or plan, change.row_key or {}):
                change.moved_from, change.old_lane = old[0], (change.table, old[1])
        return change

    def _identify(self, change: Change, payload: Row, key: Any, key_plan: Plan | None) -> None:
        op, source = change["op"], change["source"]
        change.table, place, change.position = place_of(op, source)
        change.row_key = change.identity = None
        if op == "t":
            row = WHOLE_TABLE
        elif type(key) is dict and key:
            key = _columns(key)
            change.row_key, row = key_plan.read(key) if key_plan else key, row_name(key.values())
        elif self.primary_key:
            side = "before" if op == "d" else "after"
            row = row_name(_key_values(self.primary_key, payload, side))
            change.row_key = {name: change[side][name] for name in self.primary_key}
        else:
            return
        change.identity = (change.table, row, op, f"{source['name']}@{place}")


def _is_change(payload: Any) -> bool:
    if type(payload) is not dict or payload.get("op") not in _OPS or type(payload.get("source")) is not dict:
        return False
    return payload["op"] == "t" or type(payload.get("before" if payload["op"] == "d" else "after")) is dict


def _read_rows(change: Change, plan: Plan | None) -> None:
    before, after = change.get("before"), change.get("after")
    change.columns, change.unchanged, change.json_texts = plan.columns if plan else None, _NONE, {}
    if after and change["op"] != "r":  # a create has placeholders too, if it is half of a changed primary key
        change.unchanged = plan.placeholders(after) if plan else _placeholders(after)
    if plan and after:
        change["after"] = plan.read(after, change.unchanged)
        change.json_texts = plan.json_texts(after, change.unchanged)
    if plan and before:
        change["before"] = plan.read(before, plan.placeholders(before))


def _placeholders(row: Row) -> frozenset[str]:
    return frozenset([name for name, value in row.items() if is_placeholder(value)])


def _key_values(names: Sequence[str], payload: Row, side: str) -> Iterator[Any]:
    for name in names:
        if (value := payload[side].get(name)) is None:
            raise Invalid(
                f"primary_key: {side}.{name} is missing or null. Name columns that every change has. "
                "A PostgreSQL table with no primary key needs REPLICA IDENTITY FULL."
            )
        if (payload.get("before") or {}).get(name) not in (None, value):
            raise Invalid(
                f'primary_key: the update changes "{name}", so it is of two rows. Name the columns in the '
                "connector's message.key.columns, and Debezium sends a delete and a create."
            )
        yield value


def _columns(key: Row) -> Row:
    return {name: value for name, value in key.items() if name != _ROUTED_FROM} if _ROUTED_FROM in key else key


def _other_key(header: bytes | None, plan: Plan | None, own: Mapping[str, Any]) -> tuple[Row, str] | None:
    """Its columns and its row's name. The header converter writes it, whatever the key's format is.

    One that does not write JSON leaves it unknown.
    """
    if header is None:
        return None
    try:
        key, own_plan = unwrapped(loads(header), None)
        if type(key) is not dict:
            return None
        key, plan = _columns(key), own_plan or plan
        typed = plan.read(key) if plan else key | _decimals(header, key, own)
        return typed, row_name(typed[name] if type(typed[name]) is Decimal else key[name] for name in key)
    except (Invalid, *MISSHAPEN):
        return None


def _decimals(header: bytes, key: Row, own: Mapping[str, Any]) -> Row:
    """What is base64 in a Kafka key is a number in a header. With no schema, only its last zeros tell its scale."""
    names = [name for name, value in key.items() if isinstance(value, int | float) and isinstance(own.get(name), str)]
    written = unwrapped(json.loads(header, parse_float=Decimal, parse_int=Decimal), None)[0] if names else {}
    return {name: written[name] for name in names}


def _what_else(payload: Any) -> str:
    fields = payload.keys() if isinstance(payload, dict) else set()
    if fields == {"ts_ms"}:
        kind = "a heartbeat"
    elif "source" in fields and ("ddl" in fields or "tableChanges" in fields):
        kind = "a change of schema"
    elif {"status", "id", "event_count"} <= fields:
        kind = "a transaction's metadata"
    elif "message" in fields and payload.get("op") == "m":
        kind = "a logical decoding message"
    else:
        return (
            "it is not Debezium's envelope, which has op, source, and before or after. If the connector flattens "
            "records with ExtractNewRecordState, remove that transform, or remove envelope and set key."
        )
    return f"it is {kind}, and no change to a table. Debezium has a topic of its own for these: read only the tables'."
