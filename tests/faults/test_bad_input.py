"""Bad input is `invalid` with its cause, is kept byte for byte, and stops nothing."""

import json

import pytest

from tests.faults.rig import ROUTES, once

MIB = 1 << 20


def padded(id, size):
    empty = b'{"id":"%b","pad":""}' % id.encode()
    return empty[:-2] + b"x" * (size - len(empty)) + empty[-2:]


def nested(id, depth):
    return b'{"id":"%b","x":%b%b}' % (id.encode(), b"[" * (depth - 1), b"]" * (depth - 1))


# Each record, and a word of its cause.
BAD = {
    "not JSON": (b"<order/>", "JSON"),
    "cut short": (b'{"id": "a', "JSON"),
    "empty": (b"", "JSON"),
    "not UTF-8": (b'{"id": "\xff\xfe"}', "UTF-8"),
    "half a surrogate pair": (rb'{"id":"u1","note":"\ud83d"}', "surrogate"),  # kestra-io/kestra#14806
    "no key": (b'{"sku": 1}', '"id"'),
    "null key": (b'{"id": null}', '"id"'),
    "blank key": (b'{"id": " "}', '"id"'),
    "no object": (b"[1, 2]", '"id"'),
    "too large": (padded("large", MIB + 1), "max_event_size"),
    "too deep": (nested("deep", 129), "128"),
    "far too deep": (nested("abyss", 100_000), "128"),
    "key too long": (json.dumps({"id": "k" * 4097}).encode(), "4 KiB"),
}
AT_THE_LIMIT = [padded("largest", MIB), nested("deepest", 128), json.dumps({"id": "k" * 4096}).encode()]
HEADERS = {"trace": b"\x00\xff", "nothing": None}


@pytest.fixture(scope="module")
def app(module_rig, kafka):
    rig = module_rig
    for route, partitioned in ROUTES.items():
        topic = kafka.create(f"{rig.name}-{route}", max_message_bytes=4 * MIB)
        step = rig.unsafe(route, "any", body={"id": "id"})
        rig.pipeline(route, step, topic=topic, partitioned=partitioned)
        records = [each for number, (bad, _) in enumerate(BAD.values()) for each in (bad, {"id": number})]
        rig.send(route, *records, *AT_THE_LIMIT, key=b"\xfekey", headers=HEADERS)
    rig.pipeline("huge", topic=kafka.create(f"{rig.name}-huge", max_message_bytes=16 * MIB))
    rig.send("huge", padded("huge", 8 * MIB))
    rig.send("huge", {"id": "headers"}, headers={"pad": b"x" * MIB})
    rig.send_ids("huge", ["after"])
    rig.pipeline("bom")
    rig.send("bom", b'\xef\xbb\xbf{"id":"w1"}', b'{"id":"w1"}')
    rig.run()
    return rig


@pytest.fixture(scope="module")
def refusals(app):
    """The audit records and the dead letters, by pipeline and source offset."""
    audit = {(record["pipeline"], record["source"]["offset"]): record for record in app.audit(outcome="invalid")}
    letters = {
        (route, json.loads(letter.headers["semel.audit"])["source"]["offset"]): letter
        for route in ROUTES
        for letter in app.dead_letters(route)
    }
    return audit, letters


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("case", BAD)
def test_a_bad_record_is_invalid_with_its_cause_and_is_kept_as_it_came(refusals, route, case):
    (audit, letters), (value, cause) = refusals, BAD[case]
    place = route, 2 * list(BAD).index(case)
    assert cause in audit[place]["reason"]
    letter = letters[place]
    assert (letter.key, letter.value) == (b"\xfekey", value)
    assert letter.headers.items() > HEADERS.items()


@pytest.mark.parametrize("route", ROUTES)
def test_good_records_between_bad_ones_and_at_each_limit_are_applied(app, route):
    good = [*range(len(BAD)), "largest", "deepest", "k" * 4096]
    assert sorted((call.json["id"] for call in app.calls(route)), key=str) == sorted(good, key=str)
    assert app.outcomes(route) == {"completed": len(good), "invalid": len(BAD)}
    assert app.committed(route) == {0: len(good) + len(BAD)}


def test_a_record_too_large_even_for_the_dead_letters_is_pointed_to_and_stops_nothing(app):
    huge, _ = app.dead_letters("huge")
    assert "semel.omitted" in huge.headers
    assert json.loads(huge.headers["semel.audit"])["source"] == {
        "topic": app.topic("huge"),
        "partition": 0,
        "offset": 0,
    }
    assert app.effects("huge") == once(["after"])


def test_headers_past_their_limit_make_a_record_invalid_and_are_kept(app):
    _, letter = app.dead_letters("huge")
    assert "256 KiB" in json.loads(letter.headers["semel.audit"])["reason"]
    assert letter.headers["pad"] == b"x" * MIB


def test_a_byte_order_mark_makes_no_other_event(app):
    # n8n-io/n8n#13577
    assert app.effects("bom") == once(["w1"])
    assert app.outcomes("bom") == {"completed": 1, "duplicate": 1}
