"""The functions that semel adds to JMESPath. Null in gives null out.

Their results end up in stored keys, so what they return for an input must never change.
"""

import functools
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from semel.core import canonical, conversions
from semel.core.errors import Invalid
from semel.core.event import Event
from semel.core.numbers import ExactFloat
from semel.core.standard import to_number
from semel.core.values import kind_of, plain

_URL = re.compile(
    r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*):"
    r"(?://(?P<user>[^/?#]*@)?(?P<host>\[[^/?#\]]*\]|[^/?#:]*)(?::(?P<port>[0-9]*))?(?=[/?#]|\Z))?"
    r"(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?"
)
_DEFAULT_PORTS = {"http": "80", "https": "443", "ws": "80", "wss": "443", "ftp": "21"}
_TRACKING = re.compile(
    r"utm_.*|fbclid|gclid|gclsrc|dclid|gbraid|wbraid|msclkid|yclid|twclid|ttclid|igshid"
    r"|mc_cid|mc_eid|_ga|_gl|_hsenc|_hsmi|mkt_tok",
    re.IGNORECASE | re.ASCII,
)
_TIME = re.compile(
    r"(?P<date>\d{4}-\d\d-\d\d)"
    r"(?:[Tt ](?P<clock>\d\d:\d\d)(?::(?:[0-5]\d|60)(?:\.\d+)?)? ?(?P<offset>[Zz]|[+-]\d\d(?::?\d\d)?)?)?",
    re.ASCII,
)
_EPOCH_TEXT = re.compile(r"[0-9]{9,19}(?:\.[0-9]+)?")  # eight digits may be a date, such as 20260102
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@functools.cache
def zones() -> frozenset[str]:
    """The names of the time zones that mean the same on every machine."""
    return frozenset(available_timezones() - {"localtime"})


def trim(value: Any) -> str | None:
    return value.strip() if isinstance(value := plain(value), str) else _null("trim", value)


def lower(value: Any) -> str | None:
    return value.lower() if isinstance(value := plain(value), str) else _null("lower", value)


def url(value: Any) -> str | None:
    if not isinstance(value, str):
        return _null("url", value)
    if not value.strip():
        return None
    if not (found := _URL.match(value.strip())):
        raise Invalid("url() needs an absolute URL, such as https://example.com/page.")
    scheme, user, host, port, path, query = found.groups("")
    scheme = scheme.lower()
    if host:
        port = "" if port == _DEFAULT_PORTS.get(scheme) else port
        path = f"//{user}{host.lower()}{port and ':'}{port}{path or '/'}"
    elif found["host"] is not None:
        path = f"//{user}{port and ':'}{port}{path}"
    kept = [pair for pair in query.split("&") if pair and not _TRACKING.fullmatch(_parameter(pair))]
    # By name alone, because the order of one name's values can matter.
    query = "&".join(sorted(kept, key=_parameter))
    return f"{scheme}:{path}{query and '?'}{query}"


def day(time: Any, zone: Any = "UTC") -> str | None:
    if time is None or zone is None:
        return None
    time = plain(time)
    if zone != "UTC" and not (isinstance(zone, str) and zone in zones()):
        raise Invalid("day() was given an unknown time zone. Use a name such as Europe/Paris.")
    try:
        if isinstance(time, str) and (found := _TIME.fullmatch(time.strip())):
            if not found["clock"]:
                return date.fromisoformat(found["date"]).isoformat()
            if not found["offset"] and zone != "UTC":
                raise Invalid("day() cannot move a time with no offset to a zone. Leave the zone out.")
            # Seconds never decide the day, and leaving them out lets a leap second through.
            offset = (found["offset"] or "Z").upper()
            instant = datetime.fromisoformat(f"{found['date']}T{found['clock']}{offset}")
        else:
            instant = _EPOCH + timedelta(seconds=_epoch_seconds(time))
        return instant.astimezone(UTC if zone == "UTC" else ZoneInfo(zone)).date().isoformat()
    except (ValueError, OverflowError):
        raise Invalid("day() needs a time such as 2026-01-02T03:04:05Z, or a number since 1970.") from None


def fingerprint(value: Any) -> str | None:
    return None if value is None else canonical.fingerprint(value)


def header(event: Event, name: str) -> str | None:
    name = name.lower()
    found = None
    for candidate, value in event.headers.items():
        if candidate.lower() == name:
            found = value
    return found


def kafka_key(event: Event) -> Any:
    return event.kafka_key


def position(event: Event) -> dict[str, Any]:
    source = event.source
    return {"topic": source.topic, "partition": source.partition, "offset": source.offset}


def result(event: Event, step: str) -> Any:
    return event.results.get(step)


def _null(function: str, value: Any) -> str | None:
    if value is None:
        return None
    raise Invalid(f"{function}() needs text, and was given {kind_of(value)}.")


def _parameter(pair: str) -> str:
    return pair.partition("=")[0]


def _epoch_seconds(time: Any) -> int:
    if isinstance(time, str) and _EPOCH_TEXT.fullmatch(time):
        time = int(time.partition(".")[0])
    if type(time) not in (int, float, ExactFloat):
        raise ValueError
    for per_second in (1, 10**3, 10**6, 10**9):
        if abs(time) < 10**11 * per_second:
            return int(time // per_second)
    raise ValueError


class Function(NamedTuple):
    call: Callable[..., Any]
    arities: tuple[int, ...]
    example: str
    reads_event: bool = False


CONVERSIONS = {
    "timestamp": Function(conversions.timestamp, (1, 2), "timestamp(created_at, 'ms')"),
    "local_timestamp": Function(conversions.local_timestamp, (1, 2), "local_timestamp(created_at, 'us')"),
    "date": Function(conversions.date_of, (1,), "date(born_on)"),
    "time": Function(conversions.time_of, (1, 2), "time(opens_at, 'us')"),
    "decimal": Function(conversions.decimal, (1, 2), "decimal(total, 2)"),
    "from_base64": Function(conversions.from_base64, (1,), "from_base64(photo)"),
    "parse_json": Function(conversions.parse_json, (1,), "parse_json(details)"),
}
FUNCTIONS = CONVERSIONS | {
    "trim": Function(trim, (1,), "trim(name)"),
    "lower": Function(lower, (1,), "lower(email)"),
    "url": Function(url, (1,), "url(link)"),
    "day": Function(day, (1, 2), "day(created_at, 'Europe/Paris')"),
    "fingerprint": Function(fingerprint, (1,), "fingerprint(@)"),
    "to_number": Function(to_number, (1, 2), "to_number(total, ',')"),
    "header": Function(header, (1,), "header('X-Request-Id')", reads_event=True),
    "kafka_key": Function(kafka_key, (0,), "kafka_key()", reads_event=True),
    "position": Function(position, (0,), "position().offset", reads_event=True),
    "result": Function(result, (1,), "result('charge')", reads_event=True),
}
