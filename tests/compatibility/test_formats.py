"""Each stored format's names, order and bytes. A line here changes only with `manifest.FORMAT`."""

import json
from dataclasses import replace

import pytest

from semel.core import audit
from semel.core.commands import Command, Target
from semel.core.errors import ConfigError, Invalid
from semel.core.event import Source
from semel.core.json import loads
from semel.core.manifest import Manifest
from semel.ledger.formats import Claim, Entry, LaneMark, Parked, Progress, Record
from semel.ledger.history import StepHistory

SOURCE = Source("t", 2, 3)
# Neighbouring fields differ, and are given by name, so that two which change places show.
BARE = Entry(
    id=b"\x01",
    key=("k",),
    lane=("l",),
    source=SOURCE,
    record=Record(3, 4, None, b"", []),
    fingerprint=b"\x02",
    sighted=5,
    received=6.5,
)
BARE_LINE = (
    b'{"id":"01","key":["k"],"lane":["l"],"source":["t",2,3],"record":[4,null,[]],"fingerprint":"02","sighted":5,'
    b'"received":6.5'
)
ENTRY = replace(
    BARE,
    record=Record(3, 4, b"\xff", b"one\ntwo", [("h", b"v"), ("none", None)]),
    key_version=-7,
    status="in_doubt",
    since=8.5,
    revision="r",
    step="s",
    attempts=9,
    error="é",
    not_before=10.5,
    verifications=11,
    done={"a": loads(b"[123456789012345678901234567890,0.1234567890123456789012]")},
    claims={"s": Claim("token", 12.5)},
)
PINNED = [
    (
        BARE,
        BARE_LINE + b',"key_version":1,"status":"received","since":0,"revision":"","step":null,"attempts":0,'
        b'"error":null,"not_before":0,"verifications":0,"done":{},"claims":{}}\n',
    ),
    (
        ENTRY,
        b'{"id":"01","key":["k"],"lane":["l"],"source":["t",2,3],"record":[4,"/w==",[["h","dg=="],["none",null]]],'
        b'"fingerprint":"02","sighted":5,"received":6.5,"key_version":-7,"status":"in_doubt","since":8.5,'
        b'"revision":"r","step":"s","attempts":9,"error":"\xc3\xa9","not_before":10.5,"verifications":11,'
        b'"done":{"a":[123456789012345678901234567890,0.1234567890123456789012]},"claims":{"s":["token",12.5]}}\n'
        b"one\ntwo",
    ),
    (
        replace(BARE, record=Record(3, 4, None, None, []), released="s"),
        BARE_LINE + b',"key_version":1,"status":"received","since":0,"revision":"","step":null,"attempts":0,'
        b'"error":null,"not_before":0,"verifications":0,"done":{},"claims":{},"released":"s"}',
    ),
    (LaneMark(lane=("l",), first=1, end=2, waits="!", aside="01"), b'[["l"],1,2,"!","01"]'),
    (
        LaneMark(("l",), 1, 3, None, None, (Parked(2, "0a0b0c0d", 5000),)),
        b'[["l"],1,3,null,null,[[2,"0a0b0c0d",5000]]]',
    ),
    (
        Progress(
            group="g",
            topics={"t": "id"},
            positions={"t/0": 1},
            furthest={"t/0": 2},
            barrier={"t/0": 3},
            judged={"t/0": 4},
            items={"t/0": 5},
            judged_earlier={"t/0": 6},
            born=7,
            commands=8,
            purges={"9": 9.5},
            lanes=10,
            oldest=11,
            horizon=12,
            adopting=["a"],
        ),
        b'{"group":"g","topics":{"t":"id"},"positions":{"t/0":1},"furthest":{"t/0":2},"barrier":{"t/0":3},'
        b'"judged":{"t/0":4},"items":{"t/0":5},"judged_earlier":{"t/0":6},"born":7,"commands":8,"purges":{"9":9.5},'
        b'"lanes":10,"oldest":11,"horizon":12,"adopting":["a"]}',
    ),
    (
        StepHistory(versions=[["a", "b"]], stateful=["a"], removed=["b"]),
        b'{"versions":[["a","b"]],"stateful":["a"],"removed":["b"]}',
    ),
    (
        Manifest(key=["k"], order_by=["l"], partitioned_by="t", split="s", partitions=8, key_version=2),
        b'{"key":["k"],"order_by":["l"],"partitioned_by":"t","split":"s","partitions":8,"key_version":2,"format":1}',
    ),
    (
        Command(
            action="resolve",
            by="b",
            at=1.5,
            reason="r",
            pipeline="p",
            tag="t",
            id="i",
            partition=2,
            events=[Target(key=("k",), id="01", revision="v")],
            done=False,
            result={"n": 3},
            allow_repeat=True,
            discard_before=4.5,
            offsets={"t/0": 5},
            step="s",
        ),
        b'{"action":"resolve","by":"b","at":1.5,"reason":"r","pipeline":"p","tag":"t","id":"i","partition":2,'
        b'"events":[[["k"],"01","v"]],"done":false,"result":{"n":3},"allow_repeat":true,"discard_before":4.5,'
        b'"offsets":{"t/0":5},"step":"s","v":1}',
    ),
    (
        Command(action="retry", by="b", at=1.5, replaces=True, origin="o"),
        b'{"action":"retry","by":"b","at":1.5,"reason":null,"pipeline":null,"tag":null,"id":"","partition":null,'
        b'"events":[],"done":null,"result":null,"allow_repeat":false,"discard_before":null,"offsets":{},"step":null,'
        b'"v":1,"replaces":true,"origin":"o"}',
    ),
]


@pytest.mark.parametrize(("thing", "data"), PINNED, ids=[type(thing).__name__ for thing, _ in PINNED])
def test_a_format_is_written_and_read_byte_for_byte(thing, data):
    read = type(thing).decode(data)
    assert read == thing
    assert thing.encode() == read.encode() == data


def test_an_audit_record_is_written_byte_for_byte():
    assert audit.record(0, "p", "r", "failed", ("k",), SOURCE, step="s") == (
        b'{"v":1,"at":"1970-01-01T00:00:00.000Z","pipeline":"p","key":["k"],"outcome":"failed",'
        b'"source":{"topic":"t","partition":2,"offset":3},"run":"r","step":"s"}'
    )


def test_absent_fields_have_their_defaults_and_order_does_not_matter():
    first, second = (Entry.decode(BARE_LINE + b"}\n") for _ in range(2))
    assert first == BARE
    assert first.done is not second.done and first.claims is not second.claims
    assert Progress.decode(b'{"horizon":1,"group":"g"}') == Progress(group="g", horizon=1)
    assert StepHistory.decode(b'{"removed":["a"]}') == StepHistory(removed=["a"])
    assert Command.decode(b'{"at":1,"by":"b","action":"pause"}') == Command(action="pause", by="b", at=1)


@pytest.mark.parametrize(
    "change",
    [
        {"later": 1},
        {"status": "later"},
        {"source": ["t", 2, 3, "later"]},
        {"record": [4, None, [], "later"]},
        {"claims": {"s": ["token", 12.5, "later"]}},
    ],
)
def test_an_entry_of_a_later_release_is_refused(change):
    with pytest.raises(ConfigError, match="later release"):
        Entry.decode(json.dumps(json.loads(BARE.encode()) | change).encode())


@pytest.mark.parametrize("kind", [Progress, StepHistory])
def test_an_unknown_field_is_refused(kind):
    with pytest.raises(ConfigError, match="later release"):
        kind.decode(b'{"later":1}')


@pytest.mark.parametrize("data", [None, b"[]", b'"action"', b"{}", b'{"action":"pause","by":"b","at":1,"v":2}'])
def test_what_is_no_command_is_invalid(data):
    with pytest.raises(Invalid):
        Command.decode(data)
