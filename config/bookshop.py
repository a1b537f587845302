"""A bookshop's orders, in Python. docs/examples/bookshop.md says how to run it."""

import os
import sqlite3
from collections.abc import AsyncIterator
from decimal import Decimal
from typing import Literal

import httpx
import pydantic

import semel

CRM_URL = os.environ.get("CRM_URL", "http://localhost:8000")
DATABASE_URL = os.environ.get("DATABASE_URL", "sqlite:///bookshop.db")


class Order(pydantic.BaseModel):
    event_id: str
    id: int
    customer: int
    status: Literal["cart", "paid"]
    isbn: str
    quantity: pydantic.PositiveInt
    total: Decimal


class Customer(pydantic.BaseModel):
    name: str
    email: str


app = semel.App(os.environ.get("APP_NAME", "bookshop"), broker=os.environ.get("KAFKA_BROKER", "embedded"))
orders = app.pipeline(
    "orders",
    topic=os.environ.get("TOPIC", "orders"),
    model=Order,
    key="event_id",
    order_by="id",
    remember="30d",
    start="earliest",
)


@app.resource
async def crm() -> AsyncIterator[httpx.AsyncClient]:
    async with httpx.AsyncClient(base_url=CRM_URL) as client:
        yield client


async def call(method: str, path: str, body: object = None) -> httpx.Response:
    try:
        reply = await crm.value.request(method, path, json=body)
    except httpx.ConnectError:
        raise semel.Unavailable("the CRM is down") from None  # nothing was sent, so events just wait
    return reply.raise_for_status()


@orders.idempotent("enrich")
async def enrich(event: semel.Event[Order]) -> Customer:
    reply = await call("GET", f"/customers/{event.value.customer}")
    return Customer.model_validate_json(reply.content)


@orders.transactional("book", url=DATABASE_URL, when="status == 'paid'")
def book(event: semel.Event[Order], connection: sqlite3.Connection) -> int | None:
    order = event.value
    take = "UPDATE stock SET copies = copies - :quantity WHERE isbn = :isbn AND copies >= :quantity"
    if not connection.execute(take, {"quantity": order.quantity, "isbn": order.isbn}).rowcount:
        raise semel.Reject("it is out of stock")
    return connection.execute(
        "INSERT INTO sales (order_id, total) VALUES (?, ?)", [order.id, str(order.total)]
    ).lastrowid


@orders.batch("index", kind="idempotent", size=500, linger="200ms")
async def index(events: list[semel.Event[Order]]) -> list[semel.Reject | None]:
    documents = [{**event.value.model_dump(mode="json"), "sale": event.results["book"]} for event in events]
    reply = await call("PUT", "/orders", documents)
    return [semel.Reject(item["error"]) if "error" in item else None for item in reply.json()]


@orders.unsafe_to_repeat("nudge", when="status == 'cart'", debounce="10m")
async def nudge(event: semel.Event[Order]) -> None:
    customer = Customer.model_validate(event.results["enrich"])
    await call("POST", "/emails", {"to": customer.email, "text": f"{customer.name}, your cart is waiting."})


@orders.unsafe_to_repeat("review", when="status == 'paid'", delay="7d")
async def review(event: semel.Event[Order]) -> None:
    customer = Customer.model_validate(event.results["enrich"])
    await call("POST", "/emails", {"to": customer.email, "text": f"{customer.name}, how was the book?"})
