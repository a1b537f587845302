"""Keys and lanes: from an event to parts of text, and from those to what is stored and sent.

Ledgers and receivers remember these encodings, so none of them may ever change.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import lru_cache
from hashlib import blake2b, sha256
from typing import Any
from uuid import UUID, uuid5

import orjson

from semel.core.canonical import canonical, decimal_form, is_decimal, number_text, text_form
from semel.core.errors import ConfigError, Invalid
from semel.core.event import Event
from semel.core.expressions import Expression, dialect_row
from semel.core.standard import Keying
from semel.core.times import Time
from semel.core.values import kind_of

MAX_BYTES = 4096

_SEPARATOR = b"\xff"  # UTF-8 never holds this byte
_NAMESPACE = UUID("6f1d3c0e-5b7a-4e52-9c48-2a7d8e93b1f4")
_INTEGER_BOUND = 10**MAX_BYTES
_LONGEST_TIME = len("2026-01-02T03:04:05.000006Z")
_TEXTUAL = (Time, datetime, date, time, UUID, bytes)
_new_hash = blake2b(digest_size=16).copy  # quicker than parsing the constructor's arguments each time


class Key:
    """Gives an event's key or lane as text, or raises `Invalid` naming `option`."""

    def __init__(self, expressions: Sequence[Expression], option: str) -> None:
        if not expressions:
            raise ConfigError(f"{option}: it is empty. Name at least one field.")
        self.expressions = expressions
        self._option = option
        #: The expressions' values for an event.
        self.values = dialect_row(expressions, Keying)

    def __call__(self, event: Event) -> tuple[str, ...]:
        return self.parts(self.values(event))

    def parts(self, values: Sequence[Any]) -> tuple[str, ...]:
        texts = []
        size = 0
        for expression, value in zip(self.expressions, values, strict=True):
            several = expression.is_function and isinstance(value, tuple | list)
            try:
                for part in (value or [None]) if several else [value]:
                    texts.append(_text(part))
                    size += len(texts[-1].encode())
                if size > MAX_BYTES:
                    raise _too_long()
            except UnicodeEncodeError:
                cause = "holds half of a surrogate pair, so it is not Unicode."
                raise Invalid(f'{self._option}: "{expression.text}" {cause}') from None
            except Invalid as error:
                raise Invalid(f'{self._option}: "{expression.text}" {error}') from None
        return tuple(texts)


def plain_parts(columns: Sequence[Sequence[Any]]) -> list[tuple[str, ...]] | None:
    """What `Key.parts` gives for each row of these values, if each column is of one type and plainly short."""
    share, texts = MAX_BYTES // len(columns), list[Iterable[str]]()
    for column in columns:
        types = set(map(type, column))
        if types == {str} and max(map(len, column)) <= share and "".join(column).isascii():
            if not all(map(str.strip, column)):
                return None
            texts.append(column)
        elif types == {int} and max(-min(column), max(column)) < 10 ** min(share - 1, 20):
            texts.append(map(repr, column))
        elif types == {datetime} and share >= _LONGEST_TIME and all(each.tzinfo in (UTC, None) for each in column):
            texts.append(orjson.loads(orjson.dumps(column, option=orjson.OPT_UTC_Z)))  # as `text_form`, but quicker
        elif len(types) == 1 and types <= {Decimal, *_TEXTUAL}:
            try:
                texts.append(forms := list(map(str if types == {UUID} else _text, column)))
            except Invalid:
                return None
            if max(map(len, forms)) > share:
                return None
        else:
            return None
    return list(zip(*texts, strict=True))


def digest(parts: tuple[str, ...]) -> bytes:
    """The 16 bytes that stand for a key or lane: BLAKE2b-128 of its parts in UTF-8, joined by 0xFF."""
    return digests([parts])[0]


def digests(keys: Sequence[tuple[str, ...]], prefix: bytes = b"") -> list[bytes]:
    """The `digest` of each, behind `prefix`."""
    found = []
    for key in keys:
        state = _new_hash()
        state.update(key[0].encode() if len(key) == 1 else _SEPARATOR.join(map(str.encode, key)))
        found.append(prefix + state.digest())
    return found


def hashes(secret: str, digests: Iterable[bytes]) -> list[str]:
    """HMAC-SHA-256 of each, cut to 16 bytes. The pads are hashed once (RFC 2104, section 4) for speed."""
    (new_inner, new_outer), found = _padded(secret), []
    for each in digests:
        inner, outer = new_inner(), new_outer()
        inner.update(each)
        outer.update(inner.digest())
        found.append(outer.hexdigest()[:32])
    return found


@lru_cache(4)
def _padded(secret: str) -> list[Callable[[], Any]]:
    key = secret.encode()
    key = (sha256(key).digest() if len(key) > 64 else key).ljust(64, b"\0")
    return [sha256(bytes(byte ^ pad for byte in key)).copy for pad in (0x36, 0x5C)]


def versioned(parts: tuple[str, ...], key_version: int) -> tuple[str, ...]:
    """What a key's digest is made of. No real part is empty, so later versions' keys stand apart."""
    return parts if key_version == 1 else ("", str(key_version), *parts)


def partition_of(digest: bytes, partitions: int) -> int:
    """The partition that holds a lane: its digest as a big-endian number, modulo the count."""
    return int.from_bytes(digest) % partitions


def idempotency_key(app: str, pipeline: str, step: str, key_version: int, parts: Sequence[str]) -> str:
    """The UUID of one step's effect for one key. It is of version 5, which receivers' validators know."""
    return str(uuid5(_NAMESPACE, canonical([app, pipeline, step, key_version, list(parts)]).decode()))


def _text(part: Any) -> str:
    if type(part) is Time or isinstance(part, date | time | bytes):
        part = text_form(part)
    if isinstance(part, str):
        if not part.strip():
            raise Invalid("is blank. Every event needs a value for it.")
        return str.__str__(part)  # an enum's own `str` is its name
    if part is None:
        raise Invalid("is missing or null. Every event needs a value for it.")
    if isinstance(part, bool):
        return "true" if part else "false"
    if isinstance(part, int):
        if abs(part) >= _INTEGER_BOUND:
            raise _too_long()
        return str(int(part))
    if is_decimal(part):
        if isinstance(part, Decimal) and not part.is_finite():
            raise Invalid("is NaN or infinite. Every event needs a value for it.")
        return decimal_form(part)
    if isinstance(part, float):
        if not abs(part) < 2**53:
            raise Invalid("is a float that is not below 2^53, so two ids could be one. Send an integer or text.")
        return number_text(float(part))
    if isinstance(part, UUID):
        return str(part)
    if isinstance(part, dict | list | tuple):
        raise Invalid(f"is {kind_of(part)}. Name a field inside it, or use fingerprint() on it.")
    raise Invalid(f"is {kind_of(part)}. Return text, a number or a boolean.")


def _too_long() -> Invalid:
    return Invalid(f"goes past the limit of 4 KiB ({MAX_BYTES} bytes) for all parts. Use fingerprint() on it.")
