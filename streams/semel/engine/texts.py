"""A record's headers and Kafka key as text. Keys are made of these, so two values must not become one."""

import re

_MARK = "not-utf8:"
_ESCAPE = re.compile(rb"\\x[89a-f][0-9a-f]")


def header_text(value: bytes) -> str:
    """Text is itself, unless it could be mistaken for the form that all else takes."""
    try:
        text = value.decode()
    except UnicodeDecodeError:
        return _MARK + value.hex()
    return _MARK + value.hex() if text.startswith(_MARK) else text


def key_text(key: bytes) -> str:
    """Ledgers hold binary keys with their bad bytes escaped, so that form stays unless it could be read two ways."""
    try:
        return key.decode()
    except UnicodeDecodeError:
        return _MARK + key.hex() if _ESCAPE.search(key) else key.decode(errors="backslashreplace")
