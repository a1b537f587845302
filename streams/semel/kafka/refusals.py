"""Kafka's error codes: which pass by themselves, and what to tell a person about the others."""

from collections.abc import Collection, Iterable

from aiokafka.errors import for_code

from semel.core.errors import ConfigError
from semel.log import LogError, OutOfRange

OUT_OF_RANGE, UNKNOWN_TOPIC, TOPIC_EXISTS, BUSY = 1, 3, 36, 51
ILLEGAL_GENERATION, UNKNOWN_MEMBER, REBALANCING, FENCED_INSTANCE = 22, 25, 27, 82
BAD_CONFIG, BAD_REQUEST, POLICY, NOT_ATTEMPTED, NO_GROUP = 40, 42, 44, 55, 69

# A leader or coordinator is moving, loading or short of replicas, or the last transaction is still ending.
_PASSING = frozenset({2, 5, 6, 7, 8, 9, 13, 14, 15, 16, 19, 20, 41, BUSY, 56, 70, 71, 72, 74, 75, 78, 88, 89, 100, 103})
_FORBIDDEN = frozenset({29, 30, 31, 53})
_FENCED = frozenset({47, 90})
_FIXES = {
    10: "Raise the topic's max.message.bytes",
    17: "A topic's name has up to 249 letters, digits, dots, hyphens and underscores",
    18: "Raise the topic's segment.bytes",
    19: "Fewer of its replicas are in step than its min.insync.replicas",
    32: "Check this machine's clock, and the topic's message.timestamp settings",
    87: "The topic may be compacted and the record have no key, or the broker may check records against a schema",
}
GRANT = "Grant that to this user. `semel topics` lists every ACL that is needed."


class Passing(LogError):
    """Asking again may work, perhaps of another broker."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code  # None: there was no answer


class TurnedAway(Passing):
    """TLS or the login failed. That stops a start; a running worker tries again, as a broker may be restarting."""


class Forbidden(ConfigError):
    """An ACL is missing."""


def check(code: int, right: str, resource: str, detail: str | None = None) -> None:
    """Raise for an error code. `right` and `resource` are as an ACL names them: `"Read", 'topic "orders"'`."""
    if not code:
        return
    if code in _FORBIDDEN:
        implied = ", which comes with Read or Write" if right == "Describe" else ""
        raise Forbidden(f"Kafka does not allow {right} on the {resource}{implied}. {GRANT}")
    if code in _FENCED:
        raise LogError(f"another worker took over, or a transaction timed out ({right} on the {resource})")
    error = for_code(code)
    name = error.message if error.errno == code else f"error {code}"
    message = f"Kafka answered {name} to {right} on the {resource}" + (f": {detail}" if detail else "")
    if code == UNKNOWN_TOPIC:  # also what a broker says until it has heard of a new one
        raise Passing(f"the {resource} does not exist ({message})", code)
    if code in _FIXES:
        message += f". {_FIXES[code]}"
    if code in _PASSING:
        raise Passing(message, code)
    raise OutOfRange(message) if code == OUT_OF_RANGE else LogError(message)


def check_whole(asked: Iterable[object], answered: Collection[object]) -> None:
    """What an answer leaves out has neither succeeded nor been found missing."""
    for each in asked:
        if each not in answered:
            raise Passing(f'Kafka left "{each}" out of its answer', -1)
