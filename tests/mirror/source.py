"""A source table, and the records that Debezium would write for what is done to it."""

import json
from types import SimpleNamespace
from typing import NamedTuple

from semel.core.event import Owner
from semel.formats.debezium.envelope import Debezium

UNCHANGED = "__debezium_unavailable_value"
COLUMNS = {"id": "int64", "name": "string", "body": "string", "notes": "string"}
LARGE = ("body", "notes")


class Record(NamedTuple):
    lane: tuple | None
    value: dict
    key: dict | None
    headers: dict

    def event(self, owner="p0", epoch=1, **more):
        headers = [(name, text.encode()) for name, text in self.headers.items()]
        change = Debezium().open(self.value, None, self.key, None, headers)
        return SimpleNamespace(value=change, owner=Owner(owner, epoch), **more)


class Source:
    """`columns` has a type of Kafka Connect's for each, or its whole schema. Values are as its JSON has them."""

    def __init__(self, columns=COLUMNS, key=("id",), table="items", schemas=True, lsn=100, **source):
        self.columns, self.key, self.table, self.schemas, self.lsn = dict(columns), key, table, schemas, lsn
        self.source = {"connector": "postgresql", "name": "pg", "schema": "public"} | source
        self.rows = {}
        self.log = []
        self.time = 0
        #: Every row that it has ever had, in its first four columns.
        self.past = set()

    def insert(self, op="c", **row):
        row = dict.fromkeys(self.columns) | row
        self.rows[self._lane(row)] = row
        self.lsn += op != "r"
        return self._record(op, row, row)

    def update(self, *key, **values):
        """A changed key gives two records."""
        old = self.rows.pop(key)
        row = self.rows[self._lane(old | values)] = old | values
        sent = {name: UNCHANGED if name in LARGE and name not in values and row[name] else row[name] for name in row}
        self.lsn += 1
        if self._lane(row) == key:
            return self._record("u", row, sent)
        return self._record("d", old, None, newkey=row), self._record("c", row, sent, oldkey=old)

    def delete(self, *key):
        self.lsn += 1
        return self._record("d", self.rows.pop(key), None)

    def truncate(self):
        self.lsn += 1
        self.rows.clear()
        return self._record("t", None, None)

    def add_column(self, name, kind="string"):
        self.columns[name] = kind
        self.rows = {key: row | {name: None} for key, row in self.rows.items()}

    def drop_column(self, name):
        del self.columns[name]
        self.rows = {key: {column: row[column] for column in self.columns} for key, row in self.rows.items()}

    def contents(self):
        return [tuple(row.values()) for _, row in sorted(self.rows.items())]

    def _lane(self, row):
        return tuple(row[name] for name in self.key)

    def _key(self, row):
        return {name: row[name] for name in self.key}

    def _struct(self, names):
        kinds = {name: self.columns[name] for name in names}
        fields = [
            {"field": n, "optional": True} | (k if isinstance(k, dict) else {"type": k}) for n, k in kinds.items()
        ]
        return {"type": "struct", "fields": fields}

    def _record(self, op, row, after, **others):
        source = self.source | {"table": self.table, "lsn": self.lsn, "ts_ms": self.time + len(self.log) + 1}
        self.past |= {repr(list(row.values())[:4])} if row else set()
        key = row and self._key(row)
        value = {
            "op": op,
            "before": key if op == "d" else None,
            "after": after,
            "source": source,
            "ts_ms": source["ts_ms"],
        }
        if self.schemas:
            schema = {"type": "struct", "fields": [{"field": "after", **self._struct(self.columns)}]}
            value, key = {"schema": schema, "payload": value}, key and {"schema": self._struct(key), "payload": key}
        headers = {f"__debezium.{name}": json.dumps(self._key(other)) for name, other in others.items()}
        self.log.append(record := Record(row and self._lane(row), value, key, headers))
        return record
