"""The table that orders are upserted into."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import psycopg

from bench.lab import expect
from bench.orders import OneLane, Orders

COLUMNS = ("id", "customer", "status", "cents", "updated_at")
_CREATE = "CREATE TABLE orders (id {} PRIMARY KEY, customer TEXT, status TEXT, cents INTEGER, updated_at TEXT)"
_COUNT = f"SELECT count(*) FROM orders WHERE {' AND '.join(f'{column} IS NOT NULL' for column in COLUMNS)}"


class Table:
    """A new, empty table: in a SQLite file, or in the PostgreSQL database at a URL."""

    def __init__(self, place: Path | str) -> None:
        self.place = place
        self.url = f"sqlite:///{place}" if isinstance(place, Path) else place
        with closing(self._connect()) as connection:
            connection.execute(_CREATE.format("INTEGER" if isinstance(place, Path) else "BIGINT"))
            connection.commit()

    def check(self, *inputs: Orders) -> None:
        with closing(self._connect()) as connection:
            expect("rows", connection.execute(_COUNT).fetchone()[0], sum(orders.distinct for orders in inputs))

    def check_last(self, orders: OneLane) -> None:
        """The lane's row must hold its last change."""
        with closing(self._connect()) as connection:
            found = connection.execute(f"SELECT customer FROM orders WHERE id = {orders.ID}").fetchall()
        expect("the lane's last change", found, [(str(orders.ids[-1]),)])

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """Meanwhile every upsert fails, as it would on a constraint. For SQLite."""
        with closing(self._connect()) as connection:
            connection.execute("CREATE TRIGGER refuse BEFORE INSERT ON orders BEGIN SELECT RAISE(ABORT, 'no'); END")
            yield
            connection.execute("DROP TRIGGER refuse")

    def _connect(self) -> Any:
        return sqlite3.connect(self.place) if isinstance(self.place, Path) else psycopg.connect(self.place)
