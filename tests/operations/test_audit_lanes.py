"""Every audit record that names an event names its lane."""

import json

import pytest

from semel import Hold, Reject
from semel.core.settings import Settings
from tests.engine.rig import order, receiver, step
from tests.erasure.rig import ANN, holders, simulate

SECRET = "a secret of some length"


@pytest.mark.parametrize("hash_keys", [None, SECRET])
@pytest.mark.parametrize("kind", ["idempotent", "unsafe"])
def test_whatever_happens_to_an_event_is_audited_with_its_lane(kind, hash_keys):
    odd = '100% "key":[] \\ é'
    send = receiver(a2=[Reject("no")], a3=[Hold("look")], z1=[Reject("no"), Reject("no")])
    steps = step("note", receiver()), step("send", send, kind)
    with simulate(*steps, options={"hash_keys": hash_keys}, compare="total", on_failure="continue") as sim:
        sim.send(*(order(f"a{n}", ANN, total=1) for n in range(1, 4)), order("z1", odd, total=1))
        sim.run()
        sim.send(order("a1", ANN, total=1), order("a1", ANN, total=2), order("a3", ANN, total=1))
        sim.send(order("z1", odd, total=1))
        sim.run()
        sim.retry("a2")
        sim.release("a3")
        sim.discard("z1")
        sim.run()
        sim.rerun("note")
        sim.run()

        audited = Settings("shop", hash_keys=hash_keys).audited
        lanes = {audited((key,)): list(audited((ANN if key < "z" else odd,))) for key in ("a1", "a2", "a3", "z1")}
        named = [record for record in sim.audit() if record["key"]]
        assert [record["lane"] for record in named] == [lanes[tuple(record["key"])] for record in named]
        assert {record["outcome"] for record in named} >= {
            *("step_done", "completed", "duplicate", "conflict", "failed", "held", "retrying"),
            *("retry", "release", "discard", "reran"),
        }
        assert sim.audit(lane=odd) == sim.audit("z1")
        assert not any("lane" in record for record in sim.audit() if not record["key"])
        letters = [json.loads(dict(letter.headers)["semel.audit"]) for letter in sim.dead_letters()]
        assert len(letters) == 4 and all(letter in named for letter in letters)


def test_a_lane_that_is_its_key_is_written_once_and_still_found():
    with simulate(order_by=None) as sim:
        sim.send(order("a"), order("b"), order("a"))
        sim.run()
        assert sorted(record["outcome"] for record in sim.audit(lane="a")) == ["completed", "duplicate"]
        assert not any("lane" in record for record in sim.audit())


def test_a_notice_has_no_lane():
    notify = {"url": "https://chat.invalid/hook"}  # a simulation posts nothing
    with simulate(step("send", receiver(a=[Reject("no")])), options={"notify": notify}) as sim:
        sim.send(order("a", ANN))
        sim.run()
        assert "notices" in holders(sim, '"outcome":"failed"') - holders(sim, ANN)
