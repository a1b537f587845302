"""Say when the calls under a claim began, so that a person can look for them in the receiver's log.

The time comes first in an event's error, where no cut reaches it. A claim's token tells when it was made.
"""

import math
import re
import uuid
from datetime import UTC, datetime

from semel.ledger.formats import Claim, Entry
from semel.pipeline.stage import SLACK, Stage

_TOKEN = re.compile(r"([ku])([0-9a-f]{9})")
_TOLD = re.compile(r"(the call began|calls began|a call may have begun) (at|between) ")


def token_series(now: float, *, keyed: bool) -> str:
    """The start of the tokens of claims that are made together. Those of earlier releases are all random."""
    return f"{'k' if keyed else 'u'}{int(now):09x}{uuid.uuid4().hex[-18:]}"


def is_told(error: str) -> bool:
    return _TOLD.match(error) is not None


def seen(entry: Entry, claim: Claim, began: float, *, repeated: bool) -> str:
    """This worker made the latest call, which began then."""
    if not repeated:
        return f"the call began at {_clock_time(began)} UTC"
    return f"calls began {_between(_made(claim) or entry.received, began)}"


def unseen(entry: Entry, claim: Claim, stage: Stage, now: float) -> str:
    """Only the claim is left to tell."""
    made, last = _made(claim), min(now, claim.deadline)
    if stage.kind == "unsafe" and made is None:  # right unless the step's timeout has changed since
        about = min(max(claim.deadline - stage.timeout - SLACK, entry.received), now)
        return f"a call may have begun at about {_clock_time(about)} UTC"
    if stage.kind == "unsafe" and made is not None and claim.token.startswith("u"):
        last = min(last, made + 1 + SLACK)  # none starts with less than its timeout left
    return f"a call may have begun {_between(made or entry.received, last)}"


def _made(claim: Claim) -> int | None:
    return int(match[2], 16) if (match := _TOKEN.match(claim.token)) else None


def _between(first: float, last: float) -> str:
    return f"between {_clock_time(min(first, last))} and {_clock_time(math.ceil(max(first, last)))} UTC"


def _clock_time(instant: float) -> str:
    return f"{datetime.fromtimestamp(math.floor(instant), UTC):%Y-%m-%d %H:%M:%S}"
