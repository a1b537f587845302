import enum
import hmac
import itertools
import uuid
from types import SimpleNamespace

import pytest

from semel.core.errors import ConfigError, Invalid
from semel.core.expressions import Expression
from semel.core.keys import Key, digest, hashes, idempotency_key, partition_of


def key(value, *specs, option="key"):
    return Key([Expression(spec) for spec in specs], option)(SimpleNamespace(value=value))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        *((one, "1") for one in (1, 1.0, "1")),
        *((zero, "0") for zero in (0, -0.0)),
        (True, "true"),
        (False, "false"),
        (1.5, "1.5"),
        (1e-7, "1e-7"),
        (2.0**53 - 1, "9007199254740991"),
        (2**53 + 1, "9007199254740993"),
        (-(10**30), "-1" + "0" * 30),
        (" Zoë ", " Zoë "),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (enum.Enum("Color", {"RED": "red"}, type=str).RED, "red"),
    ],
)
def test_part_has_one_text(value, text):
    assert key({"id": value}, "id") == (text,)
    assert key({"shop": "x", "id": value}, "shop", "id") == ("x", text)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "missing"),
        ("", "blank"),
        (" \t", "blank"),
        ("\u00a0", "blank"),
        (2.0**53, r"2\^53"),
        (float("nan"), r"2\^53"),
        ({"a": 1}, r"fingerprint\(\)"),
        ([1], r"fingerprint\(\)"),
        (b"", "blank"),
        (object(), "type object"),
        ("\ud83d", "surrogate"),
        ("x" * 4096, "4 KiB"),
        ("é" * 2048, "4 KiB"),
        (10**5000, "4 KiB"),
    ],
    ids=lambda value: "",
)
def test_unusable_part_is_invalid_and_named(value, cause):
    with pytest.raises(Invalid, match=f'^order_by: "n" .*{cause}'):
        key({"shop": "x", "n": value}, "shop", "n", option="order_by")


def test_limit_is_on_all_parts_together():
    assert key({"a": "x" * 4095, "b": 1}, "a", "b") == ("x" * 4095, "1")
    assert key("x" * 4096, "@") == ("x" * 4096,)
    with pytest.raises(Invalid, match="4096"):
        key("x" * 4097, "@")


@pytest.mark.parametrize("text", ["id", "lower(id)", "fingerprint(id)", "to_string(id)", "join('-', [to_string(id)])"])
def test_missing_field_never_becomes_a_shared_key(text):
    with pytest.raises(Invalid):
        key({"sku": "a"}, text)


def test_function_may_give_several_parts():
    assert key(7, lambda event: ("a", event.value), lambda event: [True]) == ("a", "7", "true")
    for nothing in ((), ("a", None)):
        with pytest.raises(Invalid, match="missing"):
            key(nothing, lambda event: event.value)


def test_key_needs_a_part():
    with pytest.raises(ConfigError, match="key: it is empty"):
        Key([], "key")


def test_parts_never_run_together():
    texts = ["".join(letters) for n in (1, 2) for letters in itertools.product("a\0\xff,", repeat=n)]
    keys = [key for n in (1, 2, 3) for key in itertools.product(texts, repeat=n)]
    assert len(set(map(digest, keys))) == len(keys)


# Ledgers and receivers hold these values. If this test fails, the code is wrong, not the vectors.
@pytest.mark.parametrize(
    ("key", "hashed", "partition", "identifier"),
    [
        (("order-1042",), "2602ed1969dbee793667a075fb6e6a2a", 2, "9fdfe5e9-7017-5518-a30a-37b15ef13eb7"),
        (("a1", "23"), "709a23e31a1ab7f8264529ac0c7b593d", 5, "70e51279-2854-59ed-838e-e60e3277b6e9"),
        (("a12", "3"), "46b2c6465eaca77bbee4bb25421f6304", 0, "b85d91e9-8f80-560f-b9ed-839cf532f1d5"),
        (("Zoë😀", '"\n'), "435dc8093f0bd2b98613a5ec85b2ed9f", 11, "9dd4f8df-4213-54a2-bddc-11db9dae5903"),
    ],
)
def test_encodings_are_pinned(key, hashed, partition, identifier):
    assert digest(key).hex() == hashed
    assert partition_of(digest(key), 12) == partition
    assert idempotency_key("shop", "orders", "charge", 1, key) == identifier


def test_idempotency_key_depends_on_every_argument():
    arguments = ["shop", "orders", "charge", 1, ("k",)]
    others = ["shop2", "mail", "refund", 2, ("k", "k")]
    keys = {idempotency_key(*arguments[:n], *others[n : n + 1], *arguments[n + 1 :]) for n in range(6)}
    assert len(keys) == 6


@pytest.mark.parametrize("secret", ["s" * 16, "s" * 63, "s" * 64, "s" * 65, "é" * 40])
def test_a_hash_is_the_standard_librarys_hmac(secret):
    digests = [digest(("a",)), digest(("a", "b"))]
    assert hashes(secret, digests) == [hmac.digest(secret.encode(), each, "sha256")[:16].hex() for each in digests]
