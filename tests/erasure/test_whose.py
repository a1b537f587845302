"""An erasure takes its subject's records in any format, and nobody else's."""

import pytest

from semel import Reject
from semel.log import Record
from semel.operations.erase.subject import Subject
from semel.testing import Message, Simulation
from tests.engine.rig import order, receiver, step
from tests.erasure.rig import ANN, holders, shop, simulate

ORDER = {
    "type": "record",
    "name": "Order",
    "fields": [{"name": "id", "type": "string"}, {"name": "lane", "type": ["null", "string"]}],
}
BASKET = {"type": "record", "name": "Basket", "fields": [{"name": "items", "type": {"type": "array", "items": ORDER}}]}
UNKNOWN_SCHEMA = b"\0\0\0\0\x63"


@pytest.mark.parametrize(("split", "hash_keys"), [(None, None), ("items", "a secret of some length")])
@pytest.mark.parametrize("by", ["lane", "key"])
def test_avro_leaves_and_stays_away(split, hash_keys, by):
    send = receiver(a=[Reject("no")], z=[Reject("no")])
    options = {"registry": "http://registry.invalid", "hash_keys": hash_keys}
    app = shop(step("send", send), options=options, format="registry", split=split)
    events = [order("a", ANN), order("z", "zed"), order("a-second", ANN), order("y", None)]
    records = [{"items": events}] if split else events
    records += [UNKNOWN_SCHEMA + b"\x10a-second\2\x1e" + ANN.encode(), UNKNOWN_SCHEMA + b"\4z2\2\6zed"]
    with Simulation(app, schemas={"orders": BASKET if split else ORDER}) as sim:
        sim.send(*records)
        sim.run()
        assert len(sim.dead_letters()) == 5
        sim.erase(lane=ANN) if by == "lane" else sim.erase("a", "a-second")
        sim.advance("1d")
        assert (holders(sim), len(sim.dead_letters())) == (set(), 3)
        sim.advance("4d")
        sim.send(*records)
        sim.replay()
        sim.run()
        assert holders(sim) == set()
        assert [call for call in send.calls if call.startswith("a")] == ["a"]


def refusing():
    async def call(event):
        call.calls += 1
        raise Reject("no")

    call.calls = 0
    return call


@pytest.mark.parametrize("value", [b'{"type": "left"}', b"broken"])
def test_the_same_bytes_under_another_customers_headers_stay(value):
    def of(customer):
        return Message(None, value, {"id": customer[:1].encode(), "customer": customer.encode()})

    with simulate(step("send", refusing()), key="header('id')", order_by="header('customer')") as sim:
        sim.send(of(ANN), of("zed"))
        sim.run()
        sim.stop()
        sim.send(of("yan"))
        sim.erase(lane=ANN)
        sim.run()
        sim.advance("1d")
        assert sorted(letter.headers["customer"] for letter in sim.dead_letters()) == [b"yan", b"zed"]


def test_the_same_bytes_under_another_key_stay():
    with simulate(step("send", send := refusing()), key="position().offset", order_by=None) as sim:
        sim.send({"click": 1}, {"click": 1})
        sim.run()
        sim.stop()
        sim.send({"click": 1})
        sim.erase(sim.open_events()[0].key)
        sim.run()
        sim.advance("1d")
        assert (send.calls, len(sim.dead_letters())) == (3, 2)


def test_a_copy_of_an_unreadable_record_stays_away_under_other_headers():
    with simulate() as sim:
        sim.send(Message(None, f"broken {ANN}".encode(), {"trace": b"1"}))
        sim.erase(lane=ANN)
        sim.send(Message(None, f"broken {ANN}".encode(), {"trace": b"2"}))
        sim.advance("1d")
        assert holders(sim) == set()


def test_a_short_value_takes_an_unreadable_record_only_when_asked():
    with simulate() as sim:
        sim.send({"id": "z", "name": "zed", "total": 42}, {"lane": 42})
        sim.erase(lane=42)
        sim.advance("1d")
        assert [letter.json["name"] for letter in sim.dead_letters()] == ["zed"]
        sim.erase(lane=42, unsure=True)
        sim.advance("1d")
        assert sim.dead_letters() == []


@pytest.mark.parametrize(
    ("data", "owned"),
    [(b"x\x0ce-1042H", True), (b"x\x06e-1042H", True), (b"x\x0ee-10421\0", False), (b"\x0ere-1042\0", False)],
)
def test_a_binary_record_must_have_the_value_as_a_whole_field(data, owned):
    app = shop(options={"registry": "http://registry.invalid"}, format="registry")
    assert Subject(app.pipelines["orders"], [("e-1042",)]).owns_unreadable(Record(0, 0, None, data, [])) is owned
