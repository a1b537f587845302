"""timestamp(), date(), time(), decimal(), from_base64() and parse_json()."""

import dataclasses
import re
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace

import pytest

from semel.core.errors import ConfigError, Invalid
from semel.core.json import dumps, loads
from semel.steps import Expression

AT = datetime(2026, 1, 2, 3, 4, 5, 6000, UTC)
UNCHANGED = "__debezium_unavailable_value"
CALLS = ["timestamp(x, 'ms')", "local_timestamp(x, 'us')", "date(x)", "time(x, 's')", "decimal(x, 2)", "decimal(x)"]
CALLS += ["from_base64(x)", "parse_json(x)"]


def of(call, x):
    return Expression(call).evaluate(SimpleNamespace(value={"x": x, "unit": "s", "scale": 1}))


@pytest.mark.parametrize(
    ("call", "given", "expected"),
    [
        ("timestamp(x, 's')", 1767323045.006, AT),
        ("timestamp(x, 'ms')", 1767323045006, AT),
        ("timestamp(x, 'us')", "1767323045006000", AT),
        ("timestamp(x, 'ns')", 1767323045006000000, AT),
        ("timestamp(x, unit)", -1, datetime(1969, 12, 31, 23, 59, 59, tzinfo=UTC)),
        ("timestamp(x, 'ns')", -1, "1969-12-31T23:59:59.999999999Z"),
        ("timestamp(x, 's')", loads(b"1767323045.0000001"), "2026-01-02T03:04:05.000000100Z"),
        ("timestamp(x, 'us')", 9223372036825200000, "infinity"),
        ("timestamp(x)", "2026-01-02 04:04:05.006+01", AT),
        ("timestamp(x)", "2026-01-02t04:04:05.0000001+01:00", "2026-01-02T03:04:05.000000100Z"),
        ("timestamp(x)", "2026-01-02T03:04", datetime(2026, 1, 2, 3, 4)),
        ("timestamp(x)", "0044-03-15 12:00:00+00 BC", "0044-03-15 12:00:00+00 BC"),
        ("local_timestamp(x, 'ms')", 1767323045006, AT.replace(tzinfo=None)),
        ("date(x)", 20485, date(2026, 2, 1)),
        ("date(x)", [-1, None, "2026-02-01"], [date(1969, 12, 31), None, date(2026, 2, 1)]),
        ("date(x)", "+12345-01-01", "+12345-01-01"),
        ("time(x, 'us')", 11045006000, AT.time()),
        ("time(x, 'ns')", 1, "00:00:00.000000001"),
        ("time(x, 'ms')", 86400000, "24:00:00"),
        ("time(x)", "03:04:05.006Z", AT.timetz()),
        ("decimal(x, 2)", "B88=", Decimal("19.99")),
        ("decimal(x, `2`)", b"\xf8\x31", Decimal("-19.99")),
        ("decimal(x, 0)", "1234", Decimal(-2658824)),
        ("decimal(x, 2)", 10**40 + 1, Decimal(f"{10**38}.01")),
        ("decimal(x,-2)", 5, Decimal("5E+2")),
        ("decimal(x, scale)", 5, Decimal("0.5")),
        ("decimal(x)", {"scale": 3, "value": "B88="}, Decimal("1.999")),
        ("decimal(x)", "19.90", Decimal("19.90")),
        ("decimal(x)", loads(b"0.12345678901234567890"), Decimal("0.12345678901234567890")),
        ("decimal(x)", "NAN", Decimal("NaN")),
        ("from_base64(x)", "+/8=", b"\xfb\xff"),
        ("from_base64(x)", "-_8", b"\xfb\xff"),
        ("from_base64(x)", "", b""),
        ("parse_json(x)", '{"a": [0.12345678901234567890]}', loads(b'{"a": [0.12345678901234567890]}')),
    ],
)
def test_it_is_exact_and_passes_what_it_gives(call, given, expected):
    assert repr(found := of(call, given)) == repr(expected)
    assert repr(of(call, found)) == repr(expected)


@pytest.mark.parametrize("call", CALLS)
def test_null_and_the_placeholder_pass(call):
    for value in [None, UNCHANGED, UNCHANGED.encode(), [UNCHANGED], list(UNCHANGED.encode())]:
        assert of(call, value) == value


def test_a_models_decimal_is_not_scaled_again():
    model = dataclasses.make_dataclass("Order", ["total"])(Decimal(20))
    assert of("decimal(x.total, 2)", model) == 20


def test_nanoseconds_compare_and_are_written():
    times = [1767323045000000001, 1767323045000000000, 1767323044999999999]
    assert dumps(of("sort(timestamp(x, 'ns'))", times)) == (
        b'["2026-01-02T03:04:04.999999999Z","2026-01-02T03:04:05Z","2026-01-02T03:04:05.000000001Z"]'
    )
    assert of("timestamp(x[0], 'ns') > '2026-01-02T04:04:05+01:00'", times) is True


@pytest.mark.parametrize(
    ("call", "given", "cause"),
    [
        ("timestamp(x)", 5, "needs the unit"),
        ("timestamp(x, scale)", 5, "needs the unit"),
        ("timestamp(x, 's')", 1767323045006, "Check its unit"),
        ("timestamp(x, 's')", 1e300, "Check its unit"),
        ("timestamp(x, 's')", float("nan"), "NaN"),
        ("timestamp(x, 's')", True, "a boolean"),
        ("timestamp(x)", "hunter2", "other text"),
        ("timestamp(x)", "2026-02-30T00:00Z", "other text"),
        ("timestamp(x)", "0001-01-01T00:00+01:00", "years 1 to 9999"),
        ("local_timestamp(x)", AT, "Use timestamp()"),
        ("date(x)", 1767323045, "use day()"),
        ("date(x)", 1.5, "whole number"),
        ("date(x)", AT, "a time"),
        ("time(x, 's')", 86401, "within a day"),
        ("time(x, 's')", -1, "within a day"),
        ("decimal(x, 2)", 19.9, "leave the scale out"),
        ("decimal(x, 2)", "19.90", "leave the scale out"),
        ("decimal(x, 2)", "", "base64"),
        ("decimal(x)", "B88=", "name the scale"),
        ("decimal(x)", {"scale": 10**9, "value": "B88="}, "scale"),
        ("decimal(x)", "1e999999999", "4300 digits"),
        ("decimal(x, 2)", "QUFB" * 250_000, "4300 digits"),
        ("from_base64(x)", "hunter2!", "base64 text"),
        ("from_base64(x)", "é", "base64 text"),
        ("parse_json(x)", "hunter2", "parse_json(): it is not JSON at line 1"),
        ("parse_json(x)", "[" * 200 + "]" * 200, "128 deep"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_it_cannot_read_is_named(call, given, cause):
    with pytest.raises(Invalid, match=re.escape(cause)) as caught:
        of(call, given)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("timestamp(x, 'millis')", "'s', 'ms', 'us' or 'ns'"),
        ("time(x, ms)", "single quotes"),
        ('local_timestamp(x, "ms")', "single quotes"),
        ("decimal(x, '2')", "scale"),
        ("decimal(x, 99999)", "scale"),
        ("date(x, 'ms')", "1 argument"),
        ("decimal(not_null(x, 2))", "backticks"),
    ],
)
def test_a_wrong_argument_is_refused_at_load(call, cause):
    with pytest.raises(ConfigError, match=cause):
        Expression(call)


def test_a_bare_scale_is_the_same_definition_and_text_is_left_alone():
    assert Expression("decimal( x , 2 )").definition == Expression("decimal(x,`2`)").definition
    assert of("'decimal(x, 2)'", None) == "decimal(x, 2)"
