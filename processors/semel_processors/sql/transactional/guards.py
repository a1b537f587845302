"""How each database is kept in check while a function has the connection."""

import sqlite3
import time
from collections.abc import Callable

from semel_processors.sql.placeholders import transaction_control
from semel_processors.sql.transactional.invocation import BROKEN, Invocation, control

_SIGN = "semel commits this transaction"
#: PostgreSQL runs a held cursor's query at the commit, and this one fails. That takes no privilege and no table.
HOLD = f"DECLARE semel_guard CURSOR WITH HOLD FOR SELECT current_setting('{_SIGN}')"
#: It fails in any other transaction, and in one that an error has aborted.
RELEASE = "CLOSE semel_guard"


def refusal_in(code: str | None, reason: str) -> str | None:
    """What an error of PostgreSQL's says that the function has done."""
    if _SIGN in reason:
        return control("COMMIT")
    return BROKEN if code == "25P02" or (code == "34000" and "semel_guard" in reason) else None


def screen(invocation: Invocation, sql: str) -> None:
    """The cursor stops a commit, but not a ROLLBACK, after which the rest of the text would commit by itself."""
    if command := transaction_control(sql):
        invocation.refuse(control(command))


def authorizer(invocation: Invocation, in_transaction: Callable[[], bool]) -> Callable[..., int]:
    """SQLite asks this as it compiles a statement, also for those that Python's own methods run."""

    def authorize(action: int, command: str | None, *_: object) -> int:
        if not in_transaction():  # as after ON CONFLICT ROLLBACK. Each statement would commit by itself
            invocation.note(BROKEN)
        elif action == sqlite3.SQLITE_TRANSACTION:
            ways = {"COMMIT": 'COMMIT, commit(), executescript(), isolation_level or "with connection"'}
            invocation.note(control(ways.get(command or "", command or "")))
        else:
            return sqlite3.SQLITE_OK
        return sqlite3.SQLITE_DENY

    return authorize


class Watchdog:
    """Ends SQLite's long statements once a call is over. Unlike `interrupt()`, it also ends one that begins later."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._deadline = 0.0

    def wind(self) -> tuple[Callable[[], bool], int]:
        """Returns the arguments for `set_progress_handler`."""
        self._deadline = time.monotonic() + self._timeout
        return lambda: time.monotonic() > self._deadline, 100_000

    def trip(self) -> None:
        self._deadline = 0
