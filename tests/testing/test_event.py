import time
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

import pytest

import semel
from semel.steps import Expression
from semel.testing import event


@dataclass
class Order:
    id: int
    total: Decimal


def test_it_has_all_that_an_event_has():
    made = event({"id": 1})
    assert all(hasattr(made, name) for name in vars(semel.Event) if not name.startswith("_"))
    assert (made.lane, made.attempt, made.results, made.state, made.headers) == (made.key, 1, {}, {}, {})
    assert abs(made.time - time.time()) < 3600 and uuid.UUID(made.idempotency_key)


def test_the_idempotency_key_follows_the_key_and_that_the_value():
    assert event({"id": 1}).idempotency_key == event({"id": 1}, attempt=2).idempotency_key
    assert event({"id": 1}).idempotency_key != event({"id": 2}).idempotency_key
    assert event({"id": 1}, key=7).idempotency_key == event(object(), key="7").idempotency_key
    given = event(1, key=["a", 2], lane=3, time=datetime(1970, 1, 2, tzinfo=UTC), idempotency_key="k")
    assert (given.key, given.lane, given.time, given.idempotency_key) == (("a", "2"), ("3",), 86400, "k")


def test_a_model_stays_one_as_the_value_and_is_json_elsewhere():
    order = Order(1, Decimal(5))
    made = event(order, results={"earlier": order})
    assert made.value is order and made.parsed["id"] == 1 and made.results == {"earlier": made.parsed}
    assert Expression("id", "body").evaluate(made) == 1


async def test_what_a_step_does_can_be_read_back():
    async def step(event):
        event.state["count"] += 1
        await event.heartbeat("half way")
        await event.publish("out", b'{"a": 1}', key=b"k", headers=[("h", b"v")])

    state = {"count": 1}
    await step(made := event({}, state=state))
    [message] = made.published["out"]
    assert (message.json, message.key, message.headers) == ({"a": 1}, b"k", {"h": b"v"})
    assert (made.heartbeats, made.state, state) == (["half way"], {"count": 2}, {"count": 1})
    with pytest.raises(TypeError, match="as bytes"):
        await made.publish("out", {"a": 1})


@pytest.mark.parametrize(
    "wrong", [{"attempt": 0}, {"time": datetime(2026, 1, 1)}, {"results": [1]}, {"state": {"a": object()}}]
)
def test_a_wrong_option_is_named(wrong):
    with pytest.raises(semel.SemelError, match=f"^{next(iter(wrong))}"):
        event({}, **wrong)
