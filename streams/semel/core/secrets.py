"""Keep secrets out of logs, audit records and errors."""

import re
from urllib.parse import quote, quote_plus

_SHORTEST = 4  # masking every "1" or "ok" would hide the message and protect nothing
_MOST = 1000  # access tokens are replaced for as long as a worker runs
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*):[^/\s]*@")
_known: dict[str, None] = {}


def secret(value: str) -> str:
    """Return `value`, and mask it from now on in everything that semel reports."""
    if len(value) >= _SHORTEST:
        for form in (value, quote(value, safe=""), quote_plus(value)):
            _known.pop(form, None)
            _known[form] = None
        if len(_known) > _MOST:
            # The oldest are from the configuration and stay in use; spent tokens follow them.
            for spent in list(_known)[_MOST // 2 : _MOST * 3 // 4]:
                del _known[spent]
    return value


def scrub(text: str) -> str:
    """Mask known secrets, and the password of any URL."""
    for value in sorted(_known, key=len, reverse=True):
        text = text.replace(value, "***")
    return _URL_PASSWORD.sub(r"\1:***@", text) if "@" in text else text
