"""Tell whether a request comes from who holds a secret. Every comparison takes constant time."""

import hmac
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from semel.core.errors import ConfigError


class Refused(Exception):
    """A request is not authentic. The message may be shown to its sender."""


class Proof(NamedTuple):
    """What a request offers: HMAC-SHA256 signatures of `prefix` and the body, written by `encode`."""

    signatures: Sequence[str]
    encode: Callable[[bytes], str]
    prefix: str = ""
    time: str | None = None


def _standard(headers: Mapping[str, str]) -> Proof:
    brand = "svix" if "svix-id" in headers and "webhook-id" not in headers else "webhook"
    id, time, offered = (_header(headers, f"{brand}-{part}") for part in ("id", "timestamp", "signature"))
    return Proof(_tagged("v1,", offered.split()), _base64, f"{id}.{time}.", time)


def _stripe(headers: Mapping[str, str]) -> Proof:
    parts = [part.strip() for part in _header(headers, "Stripe-Signature").split(",")]
    time = next(iter(_tagged("t=", parts)), "")
    return Proof(_tagged("v1=", parts), bytes.hex, f"{time}.", time)


def _github(headers: Mapping[str, str]) -> Proof:
    return Proof(_tagged("sha256=", [_header(headers, "X-Hub-Signature-256")]), bytes.hex)


def _shopify(headers: Mapping[str, str]) -> Proof:
    return Proof([_header(headers, "X-Shopify-Hmac-Sha256")], _base64)


SCHEMES = {"standard": _standard, "github": _github, "stripe": _stripe, "shopify": _shopify}


def key_of(scheme: str, secret: str) -> bytes:
    if scheme != "standard":
        return secret.encode()
    text = secret.removeprefix("whsec_").rstrip("=")
    try:
        if key := b64decode(text + "=" * (-len(text) % 4), validate=True):
            return key
    except ValueError:
        pass
    raise ConfigError('secret: it should be "whsec_" and then base64. Copy it from the sender again.')


def verify(proof: Proof, keys: Sequence[bytes], body: bytes, now: float, tolerance: float) -> None:
    signed = _raw(proof.prefix) + body
    if not matches(proof.signatures, [proof.encode(hmac.digest(key, signed, "sha256")).encode() for key in keys]):
        raise Refused("the signature does not match. Check the secret, and that nothing on the way changes the body.")
    if proof.time is not None and not (
        re.fullmatch(r"[0-9]{1,12}", proof.time) and abs(now - int(proof.time)) <= tolerance
    ):
        raise Refused(f"the signature's time is not within {tolerance:g}s of now. Check both clocks.")


def matches(offered: Sequence[str], expected: Sequence[bytes]) -> bool:
    return any(hmac.compare_digest(_raw(one), other) for one in offered for other in expected)


def _header(headers: Mapping[str, str], name: str) -> str:
    if not (value := headers.get(name)):
        raise Refused(f"the header {name} is missing. Give the sender the secret to sign with.")
    return value


def _tagged(tag: str, parts: Sequence[str]) -> list[str]:
    return [part.removeprefix(tag) for part in parts if part.startswith(tag)]


def _base64(digest: bytes) -> str:
    return b64encode(digest).decode()


def _raw(text: str) -> bytes:
    """A header's bytes as they came, which need not be UTF-8."""
    return text.encode(errors="surrogateescape")
