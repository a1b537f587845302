"""A PostgreSQL table with every common type, and seeded random changes to it."""

import json
import random
import uuid
from contextlib import contextmanager
from typing import NamedTuple

import psycopg
from psycopg.rows import dict_row

from tests.support.waiting import until

_WORDS = ["", " ", "plain", "it's", 'a "quote"', "back\\slash", "naïve", "日本語", "🙂", "line\nbreak", "null", "{a,b}"]


class Kind(NamedTuple):
    sql: str
    #: Gives a value as text, from a `Random`.
    make: object
    #: SQL for a text that is the same in the source and in a faithful mirror.
    shown: str = "{}::text"


def _one_of(*values):
    return lambda chance: chance.choice(values)


def _integer(bits):
    limit = 2 ** (bits - 1)
    return lambda chance: str(chance.choice([-limit, limit - 1, 0, chance.randrange(-limit, limit)]))


def _decimal(whole, scale):
    return lambda chance: f"{chance.randrange(1 - 10 ** (whole + scale), 10 ** (whole + scale))}e-{scale}"


def _day(chance):
    return f"{chance.choice([1, 1582, 1969, 1970, 2026, 9999]):04}-{chance.randint(1, 12):02}-{chance.randint(15, 28)}"


def _clock(chance):
    return f"{chance.randrange(24)}:{chance.randrange(60)}:{chance.randrange(60)}.{chance.randrange(10**6):06}"


def _moment(chance):
    return f"{_day(chance)} {_clock(chance)}"


def _sometimes(make, *others):
    return lambda chance: chance.choice(others) if chance.random() < 0.15 else make(chance)


def _quoted(text):
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _array(make):
    def array(chance):
        items = (_quoted(make(chance)) if chance.random() < 0.8 else "NULL" for _ in range(chance.randrange(4)))
        return "{" + ",".join(items) + "}"

    return array


def _large(small, large):
    return lambda chance: (large if chance.random() < 0.4 else small)(chance)


def _uuid(chance):
    return str(uuid.UUID(int=chance.getrandbits(128)))


def _bytea(chance):
    return "\\x" + chance.randbytes(chance.randrange(6)).hex()


def _long_text(chance):
    return f"{chance.getrandbits(32):08x} " * 300


def _long_array(make):
    return lambda chance: "{" + ",".join([make(chance)] * 600) + "}"


_word = _one_of(*_WORDS)
_json = _one_of(
    "null", '"text"', "12.50", "true", "[]", '{"b": [1, {"c": null}], "a": "é"}', '{"n": 0.1234567890123456789012345}'
)
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_ENDS = ("infinity", "-infinity")

COLUMNS = {
    "flag": Kind("boolean", _one_of("t", "f")),
    "small": Kind("smallint", _integer(16)),
    "medium": Kind("integer NOT NULL", _integer(32)),
    "big": Kind("bigint", _integer(64)),
    "single": Kind("real", _sometimes(lambda c: repr(c.uniform(-9, 9)), "3.4028235e38", "1e-45", *_NOT_FINITE)),
    "double": Kind("double precision", _sometimes(lambda c: repr(c.uniform(-9, 9)), "2e23", "5e-324", *_NOT_FINITE)),
    "price": Kind("numeric(10, 2) NOT NULL", _decimal(8, 2)),
    "wide": Kind("numeric(50, 20)", _decimal(30, 20)),
    "free": Kind("numeric", lambda c: _decimal(c.randrange(1, 30), c.randrange(30))(c), "trim_scale({})::text"),
    "cash": Kind("money", lambda c: f"{c.randrange(-9999, 9999)}.{c.randrange(100):02}", "{}::numeric(20, 2)::text"),
    "name": Kind("text NOT NULL", _word),
    "label": Kind("varchar(20)", _word),
    "code": Kind("char(4)", _one_of("ab", "abcd"), "rtrim({})"),
    "note": Kind("text DEFAULT 'none'", _word),
    "mood": Kind("mood", _one_of("sad", "ok")),
    "token": Kind("uuid NOT NULL", _uuid),
    "day": Kind("date", _sometimes(_day, "0044-03-15 BC", "12345-01-01", *_ENDS)),
    "clock": Kind("time", _sometimes(_clock, "24:00:00")),
    "clock3": Kind("time(3)", _clock),
    "zoned_clock": Kind("timetz", lambda c: _clock(c) + c.choice(["+00", "-03:30"]), "({} AT TIME ZONE 'UTC')::text"),
    "moment": Kind("timestamp", _sometimes(_moment, "12345-01-01 01:02:03.5", *_ENDS)),
    "moment3": Kind("timestamp(3)", _sometimes(_moment, *_ENDS)),
    "instant": Kind("timestamptz", _sometimes(lambda c: _moment(c) + "+05:45", *_ENDS)),
    "span": Kind(
        "interval",
        lambda c: f"{c.randint(-400, 400)} days {c.randint(-30, 30)}:{c.randrange(60)}:{c.randrange(240) / 4}",
        "extract(epoch FROM {})::text",
    ),
    "document": Kind("json", _json, "{}::jsonb::text"),
    "tree": Kind("jsonb NOT NULL", _large(_json, lambda c: json.dumps({"long": _long_text(c)})), "{}::jsonb::text"),
    "markup": Kind("xml", _one_of("<a/>", '<a b="1">é</a>')),
    "blob": Kind("bytea", _large(_bytea, lambda c: "\\x" + c.randbytes(4).hex() * 700)),
    "body": Kind("text", _large(_word, _long_text)),
    "bit1": Kind("bit(1)", _one_of("0", "1"), "{}::int::text"),
    "bits": Kind("bit(12)", lambda c: f"{c.getrandbits(c.choice([1, 12])):012b}"),
    "address": Kind("inet", _one_of("192.0.2.1/24", "2001:db8::1/64")),
    "mac": Kind("macaddr", _one_of("08:00:2b:01:02:03")),
    "period": Kind("int4range", _one_of("[1,5)", "empty", "(,3]")),
    "spot": Kind("point", _one_of("(1.5,-2)", "(0.1,1e30)")),
    "pairs": Kind("hstore", _one_of("", "a=>1, b=>NULL", '"é"=>"x y"'), "to_jsonb({})::text"),
    "numbers": Kind("integer[]", _large(_array(_integer(32)), _long_array(_integer(32)))),
    "words": Kind("text[]", _large(_array(_word), _long_array(_one_of("red", "green")))),
    "tokens": Kind("uuid[]", _large(_array(_uuid), _long_array(_uuid))),
    "prices": Kind("numeric(6, 2)[]", _array(_decimal(4, 2))),
    "days": Kind("date[]", _array(_one_of("1969-12-31", "2026-02-28"))),
    "instants": Kind("timestamptz[]", _array(_one_of("2026-02-28 01:02:03.456789+01"))),
    "trees": Kind("jsonb[]", _array(_json), "{}::jsonb[]::text"),
}
ADDED = {"added": Kind("numeric(8, 3)", _decimal(5, 3)), "filled": Kind("integer NOT NULL DEFAULT 7", _integer(16))}
#: Its key has the types that JSON and Avro write differently.
PARTS = {
    "token": Kind("uuid", _uuid),
    "day": Kind("date", _day),
    "price": Kind("numeric(6, 2)", _decimal(4, 2)),
    "blob": Kind("bytea", _bytea),
    "name": Kind("text", _word),
    "count": Kind("integer", _integer(32)),
}
KEYS = {"items": ["id"], "parts": list(PARTS)[:-1]}

_KINDS = {"items": {"id": Kind("bigint", None)} | COLUMNS | ADDED, "parts": PARTS}
_TOASTED = ("tree", "blob", "body", "numbers", "words", "tokens")


def rows_of(connection, table):
    """A table's rows, in the source or in a mirror, as text that can be compared."""
    connection.execute("SET TimeZone = 'UTC'")
    present = {column.name for column in connection.execute(f"SELECT * FROM {table} LIMIT 0").description}
    shown = (f'{kind.shown.format(f"t.{each}")} AS "{each}"' for each, kind in _KINDS[table].items() if each in present)
    rows = connection.cursor(row_factory=dict_row).execute(f"SELECT {', '.join(shown)} FROM {table} t").fetchall()
    return sorted(rows, key=lambda row: [row[each] for each in KEYS[table]])


class Database:
    def __init__(self, server):
        self.url = server.create_database()
        self.connection = psycopg.connect(self.url, autocommit=True, prepare_threshold=None)
        self.run("CREATE EXTENSION hstore; CREATE TYPE mood AS ENUM ('sad', 'ok')")
        # Otherwise each connector makes it, and two of them race.
        self.run("CREATE PUBLICATION dbz_publication FOR ALL TABLES")

    def run(self, sql, values=None):
        return self.connection.execute(sql, values)

    def connector(self, prefix):
        info = self.connection.info
        return {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "slot.name": prefix,
            "database.hostname": info.host,
            "database.port": info.port,
            "database.user": info.user,
            "database.dbname": info.dbname,
        }


class Shop(Database):
    def __init__(self, server, seed):
        super().__init__(server)
        self._chance = random.Random(seed)
        self._columns = dict(COLUMNS)
        self._last_id = 0
        self.run(f"CREATE TABLE items (id bigint PRIMARY KEY, {_declared(COLUMNS)})")
        self.run(f"CREATE TABLE parts ({_declared(PARTS)}, PRIMARY KEY ({', '.join(KEYS['parts'])}))")
        self.run("CREATE TABLE signals (id text PRIMARY KEY, type text, data text)")
        for name in _TOASTED:  # so that a value is stored out of line however well it compresses
            self.run(f"ALTER TABLE items ALTER {name} SET STORAGE EXTERNAL")

    def rows(self):
        return {table: rows_of(self.connection, table) for table in KEYS}

    def change(self, count, *, removing=True):
        """So many transactions, of which some have several statements and some are rolled back."""
        kinds = {self.insert: 4, self.update: 8, self.update_many: 1, self.copy: 1, self.add_part: 1}
        if removing:
            kinds |= {self.delete: 2, self.move: 3, self.revive: 1, self.move_part: 1}
        for _ in range(count):
            with self.connection.transaction(force_rollback=self._chance.random() < 0.05):
                for kind in self._chance.choices(list(kinds), list(kinds.values()), k=self._chance.choice([1, 1, 3])):
                    kind()

    def insert(self, id=None):
        row = [id or self._new_id(), *self._values(self._columns)]
        self.run(f"INSERT INTO items VALUES ({', '.join(['%s'] * len(row))})", row)

    def copy(self, count=4):
        with self.connection.cursor().copy("COPY items FROM STDIN") as copy:
            for _ in range(count):
                copy.write_row([self._new_id(), *self._values(self._columns)])

    def update(self):
        names = self._chance.sample(list(self._columns), 3)
        changes = ", ".join(f'"{name}" = %s' for name in names)
        self.run(f"UPDATE items SET {changes} WHERE id = %s", [*self._values(names), self._some_id()])

    def update_many(self):
        self.run("UPDATE items SET medium = medium / 2 + 1 WHERE id %% 9 = %s", [self._chance.randrange(9)])

    def delete(self):
        self.run("DELETE FROM items WHERE id = %s", [self._some_id()])

    def revive(self):
        self.run("DELETE FROM items WHERE id = %s", [id := self._some_id()])
        self.insert(id)

    def move(self):
        self.run("UPDATE items SET id = %s WHERE id = %s", [self._new_id(), self._some_id()])

    def add_part(self):
        self.run("INSERT INTO parts VALUES (%s, %s, %s, %s, %s, %s)", [k.make(self._chance) for k in PARTS.values()])

    def move_part(self):
        self.run("UPDATE parts SET day = day - 1 WHERE token = (SELECT token FROM parts ORDER BY count, token LIMIT 1)")

    def add_column(self, name):
        self.run(f"ALTER TABLE items ADD {_declared({name: ADDED[name]})}")
        self._columns[name] = ADDED[name]

    def signal(self, kind):
        data = json.dumps({"data-collections": ["public.items"], "type": kind})
        self.run("INSERT INTO signals VALUES (%s, 'execute-snapshot', %s)", [kind, data])

    @contextmanager
    def open_across_snapshot(self, start):
        """Calls `start`, which makes a slot, so that a transaction writes before the slot's position and commits after
        the block. A new slot waits twice for the transactions that are running, and not for those that begin later.
        """
        first, second, late = (psycopg.connect(self.url) for _ in range(3))
        with first, second, late:
            first.execute("SELECT txid_current()")
            start()
            self._until_waited_for(first)
            second.execute("SELECT txid_current()")
            first.rollback()
            self._until_waited_for(second)
            changed, deleted = self._chance.sample(self._ids(), 2)
            late.execute("UPDATE items SET name = 'first' WHERE id = %s", [changed])
            late.execute("UPDATE items SET name = 'open across the snapshot' WHERE id = %s", [changed])
            late.execute("DELETE FROM items WHERE id = %s", [deleted])
            second.rollback()
            yield

    def _until_waited_for(self, connection):
        waiting = "SELECT count(*) FROM pg_stat_activity WHERE %s = ANY(pg_blocking_pids(pid))"
        until(lambda: self.run(waiting, [connection.info.backend_pid]).fetchone()[0], 300)

    def _values(self, names):
        kinds = (self._columns[name] for name in names)
        return [k.make(self._chance) if "NOT NULL" in k.sql or self._chance.random() < 0.85 else None for k in kinds]

    def _new_id(self):
        self._last_id += 1
        return self._last_id

    def _ids(self):
        return [id for (id,) in self.run("SELECT id FROM items ORDER BY id")]

    def _some_id(self):
        return self._chance.choice(self._ids() or [self._new_id()])


def _declared(columns):
    return ", ".join(f'"{name}" {kind.sql}' for name, kind in columns.items())
