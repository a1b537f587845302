"""The bookshop's own tests. They need no broker: `pytest config/test_bookshop.py`."""

import json
import runpy
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import bookshop
import httpx
import pytest
from bookshop import Customer, Order

from semel.testing import Simulation, event


def order(id, status, quantity=1):
    total = Decimal("9.90") * quantity
    details = {"customer": 7, "isbn": "9780141439518", "quantity": quantity, "total": total}
    return Order(event_id=f"{id}-{status}-{quantity}", id=id, status=status, **details)


class Shop:
    """The CRM, and the database in the working directory."""

    def __init__(self):
        self.client = httpx.AsyncClient(base_url="http://crm", transport=httpx.MockTransport(self.answer))
        self.reset()

    def reset(self):
        self.emails, self.documents = [], {}
        for path in Path().glob("bookshop.db*"):
            path.unlink()
        with closing(sqlite3.connect("bookshop.db")) as database:
            database.executescript(Path(__file__).with_name("bookshop.sql").read_text())

    def answer(self, request):
        if request.method == "GET":
            return httpx.Response(200, json={"name": "Ada", "email": "ada@example.com"})
        body = json.loads(request.content)
        if request.method == "PUT":
            self.documents |= {document["id"]: document for document in body}
            return httpx.Response(200, json=[{} for _ in body])
        self.emails.append(body["text"])
        return httpx.Response(202)

    def rows(self, query):
        with closing(sqlite3.connect("bookshop.db")) as database:
            return database.execute(query).fetchall()

    def effects(self):
        return [*self.emails, *self.rows("SELECT * FROM stock"), *self.rows("SELECT * FROM sales"), self.documents]


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shop()


@pytest.fixture
def sim(shop):
    with Simulation(bookshop.app) as sim:
        sim.override(bookshop.crm, shop.client)
        yield sim


@pytest.mark.asyncio
async def test_the_nudge_greets_the_customer(shop):
    with bookshop.crm.override(shop.client):
        await bookshop.nudge(event(order(1, "cart"), results={"enrich": Customer(name="Bo", email="bo@example.com")}))
    assert shop.emails == ["Bo, your cart is waiting."]


def test_a_cart_is_nudged_once_it_has_been_left_alone(shop, sim):
    sim.send(order(1, "cart"), order(2, "cart"))
    sim.advance("6m")
    sim.send(order(1, "cart", quantity=2), order(2, "paid"))
    sim.advance("6m")
    assert shop.emails == []
    sim.advance("6m")
    assert shop.emails == ["Ada, your cart is waiting."]


@pytest.mark.asyncio
async def test_a_sale_is_booked_once_and_a_review_is_asked_for_a_week_later(shop):
    async with Simulation(bookshop.app) as sim:
        await sim.override(bookshop.crm, shop.client)
        await sim.send(order(1, "paid", quantity=3), times=3)
        await sim.advance("6d")
        assert (shop.rows("SELECT * FROM sales"), shop.documents[1]["sale"], shop.emails) == ([(1, 1, "29.70")], 1, [])
        await sim.advance("2d")
        assert shop.emails == ["Ada, how was the book?"]


def test_an_order_that_cannot_be_filled_fails_and_one_that_makes_no_sense_is_invalid(shop, sim):
    sim.send(order(1, "paid", quantity=11), order(2, "paid").model_dump() | {"quantity": 0})
    sim.run()
    assert [(each.status, each.error) for each in sim.open_events()] == [("failed", "it is out of stock")]
    assert '"quantity"' in sim.audit("2-paid-1")[0]["reason"]
    assert shop.rows("SELECT copies FROM stock") == [(10,)]


def test_no_crash_doubles_or_loses_an_effect(shop, sim):
    assert sim.crash_everywhere(order(1, "cart"), order(2, "paid"), observe=shop.effects, reset=shop.reset)


def test_a_new_step_can_be_deployed_at_any_moment(shop, sim):
    next_version = runpy.run_path(bookshop.__file__)

    @next_version["orders"].unsafe_to_repeat("thank", when="status == 'paid'")
    async def thank(event):
        await next_version["call"]("POST", "/emails", {"text": "Thank you."})

    assert sim.crash_everywhere(order(1, "paid"), observe=shop.effects, reset=shop.reset, then=next_version["app"])
