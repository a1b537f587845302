"""Run a query on a SQLite file, which it cannot change."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from semel.clients.queries.rows import encoded
from semel.core.errors import SemelError

# Opening the file read-only is not enough: ATTACH and VACUUM INTO write other files.
_FORBIDDEN = (sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_DETACH)


class SqliteQuery:
    def __init__(self, path: str, query: str, limit: int, timeout: float) -> None:
        self._path = Path(path).absolute()
        self._query = query
        self._limit = limit
        self._timeout = timeout
        # The thread keeps it by itself, because a query that runs on keeps writers out.
        self._deadline = time.monotonic() + timeout

    def run(self) -> tuple[list[bytes], bool]:
        uri = f"{self._path.as_uri()}?mode=ro"
        try:
            with closing(sqlite3.connect(uri, uri=True, timeout=self._timeout, isolation_level=None)) as connection:
                connection.set_authorizer(lambda what, *_: sqlite3.SQLITE_DENY if what in _FORBIDDEN else 0)
                connection.set_progress_handler(lambda: time.monotonic() > self._deadline, 10_000)
                # By default one text that is not UTF-8 would fail every poll.
                connection.text_factory = lambda data: data.decode(errors="surrogateescape")
                cursor = connection.execute(self._query)
                if cursor.description is None:
                    raise SemelError("the query gives no columns. Write a SELECT")
                return encoded([column[0] for column in cursor.description], cursor, self._limit)
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT:
                raise TimeoutError from None
            raise SemelError(f"the query failed on {self._path}: {error}") from None

    def interrupt(self) -> None:
        self._deadline = 0
