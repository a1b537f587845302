"""A SQLite file or a PostgreSQL database, as its user sees it."""

import sqlite3
from contextlib import closing

import psycopg


class Database:
    def __init__(self, url):
        self.url = url
        self.path = url.removeprefix("sqlite:///") if url.startswith("sqlite") else None

    def connect(self):
        if self.path:
            return closing(sqlite3.connect(self.path, isolation_level=None))
        return closing(psycopg.connect(self.url, autocommit=True))

    def __call__(self, *statements):
        """The rows of the last statement."""
        with self.connect() as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None
