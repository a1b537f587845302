"""The table that orders are upserted into."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import psycopg

from bench.lab import expect
from bench.orders import Orders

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

    def _connect(self) -> Any:
        return sqlite3.connect(self.place) if isinstance(self.place, Path) else psycopg.connect(self.place)
