"""Where a change is in its source's log: which change it is, and what it comes after."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from semel.core.errors import Invalid

Source = Mapping[str, Any]

# At one place in the log, a snapshot's row is what was there before the change. The halves of a changed key tie.
_RANKS = {"r": 0, "t": 1, "d": 2, "c": 2, "u": 2}
_CLOCK_SKEW = 300  # in seconds. A snapshot's time is the connector's, and a change's the database's
_SEQUENCE = re.compile(r'\[(?:null|"(\d{1,20})"), ?(?:null|"(\d{1,20})")\]')


class Place(NamedTuple):
    table: str
    #: The same each time that Debezium sends the change. Ledgers remember it.
    name: str
    #: As `Change.position`. Mirrors remember it.
    position: str


def place_of(op: str, source: Source) -> Place:
    connector = source.get("connector")
    if connector not in _CONNECTORS:
        raise Invalid("it is not from Debezium's connector for PostgreSQL, MySQL or MariaDB. Remove envelope.")
    table, name, position = _CONNECTORS[connector](op, source)
    return Place(table, name, f"{position}@{max(source.get('ts_ms') or 0, 0) // 1000:09x}")


def is_of_another_log(position: str, stored: str) -> bool:
    """Whether a change lies before what is stored, and yet was committed well after it. Each ends in its time."""
    if position >= stored:
        return False
    mine, theirs = (int(each.partition("@")[2] or "0", 16) for each in (position, stored))
    return 0 < theirs < mine - _CLOCK_SKEW


def _postgresql(op: str, source: Source) -> Place:
    """A row's lock puts its changes in the order of their LSNs. But a snapshot lacks what was written before it and
    committed after, so a change counts from the last commit before its own, if that is later than its LSN.
    """
    last_commit, reached = _sequence(source)
    lsn = source.get("lsn") or reached  # an incremental snapshot has only how far the stream had come
    if not lsn:
        raise Invalid("it has no position: source.lsn and source.sequence are empty. Keep both in the record.")
    after, table = max(last_commit, lsn), source["schema"] + "." + source["table"]
    if op == "r":
        taken = 0 if last_commit else source["ts_ms"]
        return Place(table, str(after), f"{after:016x}.{taken:011x}.{0:016x}{_RANKS[op]}")
    return Place(table, str(lsn), f"{after:016x}.~.{lsn:016x}{_RANKS[op]}")


def lifted(position: str, sent: int, stored: str) -> str:
    """The first transaction that is streamed after a snapshot has no last commit, and may lie below the snapshot.

    Only the connector's clock tells it from one that an earlier snapshot was followed by. If it was `sent` after the
    snapshot in `stored` was taken, it moves to just above that snapshot.
    """
    _, streamed, own = position.partition(".~.")
    match stored.split("."):
        case [place, taken, _] if streamed and taken != "~" and 0 < int(taken, 16) <= sent:
            return f"{place}.{taken}.{own}"
    return position


def _sequence(source: Source) -> tuple[int, int]:
    match = _SEQUENCE.fullmatch(source.get("sequence") or "")
    return (int(match[1] or 0), int(match[2] or 0)) if match else (0, 0)


def _binlog(op: str, source: Source) -> Place:
    number = source["file"].rpartition(".")[2]
    if not number:
        raise Invalid("it has no position: source.file is empty. Keep it in the record.")
    # After 999999 the file's number gains a digit. A snapshot's `row` is left over from some other event.
    file, offset, row = int(number), source["pos"], 0 if op in "rt" else source["row"]
    position = f"{file:08x}{offset:016x}{row:08x}{_RANKS[op]}"
    return Place(source["db"] + "." + source["table"], f"{file}:{offset}:{row}", position)


_CONNECTORS: dict[Any, Callable[[str, Source], Place]] = {
    "postgresql": _postgresql,
    "mysql": _binlog,
    "mariadb": _binlog,
}
