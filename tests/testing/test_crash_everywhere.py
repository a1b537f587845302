import random
from collections import Counter

import pytest

import semel
from semel.steps import Step
from semel.testing import Simulation
from semel.testing.points import Name


class Bank:
    def __init__(self):
        self.charges, self.keys = [], set()

    def charge(self, event, key=None):
        if key is None or key not in self.keys:
            self.keys.add(key)
            self.charges.append(event.value["id"])

    def reset(self):
        self.charges.clear()
        self.keys.clear()


def sweep(add_steps, observe, reset):
    app = semel.App("shop", broker="127.0.0.1:1")
    add_steps(app.pipeline("orders", topic="orders", key="id", order_by="user", remember="1d", start="earliest"))
    with Simulation(app) as sim:
        events = ({"id": id, "user": user} for id, user in (("a", 1), ("b", 1), ("c", 2)))
        return sim.crash_everywhere(*events, observe=observe, reset=reset)


@pytest.fixture
def bank():
    return Bank()


def test_a_step_wrongly_declared_idempotent_is_caught(bank):
    report = sweep(lambda p: p.idempotent("charge")(bank.charge), lambda: bank.charges, bank.reset)
    assert not report
    assert {effect for crash in report.faults for effect in crash.doubled} == {"'a'", "'b'", "'c'"}
    assert not any(crash.lost for crash in report.crashes)
    assert "doubled: 'a'" in str(report) and 'after_effect of "charge"' in str(report)


def test_a_keyed_step_that_does_not_pass_its_key_on_is_caught(bank):
    report = sweep(lambda p: p.keyed("charge", window="1h")(bank.charge), lambda: Counter(bank.charges), bank.reset)
    assert any(crash.doubled for crash in report.faults)


def test_a_total_that_comes_out_differently_is_caught(bank):
    report = sweep(lambda p: p.idempotent("charge")(bank.charge), lambda: {"total": len(bank.charges)}, bank.reset)
    assert "unexpected: 'total': 4" in str(report)


def test_an_effect_that_is_lost_with_a_steps_memory_is_caught(bank):
    class Buffered(Step):
        kind = "idempotent"

        async def open(self, context):
            self.held = []

        async def run(self, event):
            self.held.append(event.value["id"])
            if event.value["id"] == "b":
                if event.attempt == 1:
                    raise semel.Retry  # meanwhile "a" is committed as done
                bank.charges += self.held

    report = sweep(lambda p: p.step("charge", Buffered()), lambda: set(bank.charges), bank.reset)
    assert any("'a'" in crash.lost for crash in report.faults)


def test_a_repeat_that_the_receiver_refuses_is_reported_as_stuck(bank):
    async def insert(event):
        if event.value["id"] in bank.charges:
            raise semel.Reject("it exists")
        bank.charge(event)

    report = sweep(lambda p: p.idempotent("insert")(insert), lambda: bank.charges, bank.reset)
    assert "a is failed: it exists" in str(report)


def test_a_right_step_of_each_kind_passes_and_only_the_unsafe_one_leaves_doubts(bank):
    rows, mails = {}, []

    def add_steps(orders):
        @orders.idempotent("save")
        async def save(event):
            rows[event.value["user"]] = event.value["id"]

        orders.keyed("charge", window="1h")(lambda event: bank.charge(event, event.idempotency_key))

        @orders.unsafe_to_repeat("email")
        async def email(event):
            mails.append(f"mail {event.value['id']}")
            return event.value["id"]

        @orders.idempotent("note")
        async def note(event):
            rows[event.results["email"]] = "mailed"

    report = sweep(
        add_steps, lambda: [*rows.items(), *bank.charges, *mails], lambda: (rows.clear(), bank.reset(), mails.clear())
    )
    assert report
    assert {event.step for crash in report.in_doubt for event in crash.in_doubt} == {"email"}
    assert {crash.point.name for crash in report.crashes} == set(Name.__args__)
    assert {crash.kept_disk for crash in report.crashes} == {True, False}


def test_a_check_that_could_not_fail_or_could_not_pass_is_refused(bank):
    def add_steps(orders):
        orders.idempotent("charge")(bank.charge)

    with pytest.raises(semel.SemelError, match="sees no effect"):
        sweep(add_steps, list, bank.reset)
    with pytest.raises(semel.SemelError, match="Have `reset` empty"):
        sweep(add_steps, lambda: bank.charges, lambda: None)
    with pytest.raises(semel.SemelError, match="random values"):
        sweep(add_steps, lambda: [random.random()], bank.reset)


def test_a_step_that_is_unavailable_is_named_with_the_cause(tmp_path):
    app = semel.App("shop", broker="localhost:9092")
    orders = app.pipeline("orders", topic="orders", key="id", remember="30d", start="earliest")
    (tmp_path / "shop.db").touch()

    @orders.transactional("book", url=f"sqlite:///{tmp_path}/shop.db")
    def book(event, connection):
        connection.execute("INSERT INTO bookings VALUES (1)")

    with (
        Simulation(app) as sim,
        pytest.raises(semel.SemelError, match=r'"book" is unavailable.*no such table: bookings'),
    ):
        sim.crash_everywhere({"id": "o1"}, observe=list, reset=list)
