"""How long an HTTP server asks to be left alone."""

import re
import time
from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime

_LONGEST_WAIT = 3600.0


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that `Retry-After` asks for, given as a number or as a date, up to an hour."""
    text = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text):
        wait = float(text)
    elif (until := _instant(text)) is not None:
        # By the receiver's own clock where it tells it, since ours may differ.
        wait = until - (_instant(headers.get("Date", "")) or time.time())
    else:
        return None
    return min(max(wait, 0.0), _LONGEST_WAIT)


def _instant(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
