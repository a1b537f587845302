"""The app that the workers run: one step of every kind, with the unsafe ones last."""

import os

import aiohttp
import pydantic

import semel
from semel_processors import Email, HttpPost, HttpPut, Sql, SqlUpsert
from tests.chaos.load import PARTITIONS, TOPIC
from tests.chaos.terms import CONCURRENCY, DEBOUNCE, DEBOUNCE_MAX, DELAY, SIZES

DATABASE, HTTP, SMTP = (os.environ[name] for name in ("CHAOS_DATABASE", "CHAOS_HTTP", "CHAOS_SMTP"))


class Order(pydantic.BaseModel):
    id: str
    lane: int
    number: int
    serial: int  # Of the record, so each copy has its own.


class Receipt(pydantic.BaseModel):
    serial: int


app = semel.App(
    "chaos",
    broker=os.environ["CHAOS_BROKER"],
    data_dir=os.environ["CHAOS_DATA_DIR"],
    partitions=PARTITIONS,
    session_timeout="2s",
)
orders = app.pipeline("orders", topic=TOPIC, model=Order, key="id", order_by="lane", remember="30d", start="earliest")


@app.resource
async def api():
    async with aiohttp.ClientSession(HTTP, raise_for_status=True) as session:
        yield session


async def ask(method, path, body=None):
    try:
        async with api.value.request(method, path, json=body) as reply:
            return await reply.json()
    except aiohttp.ClientConnectorError:
        raise semel.Unavailable("the receiver is down") from None


async def post(step, events, *passed_on):
    """An outcome for each event. The results of the steps `passed_on` go with it, even where they are missing."""
    items = [
        {
            "id": event.value.id,
            "key": event.idempotency_key,
            "results": {name: event.results.get(name) for name in passed_on},
        }
        for event in events
    ]
    answers = await ask("POST", f"/{step}", items)
    return [semel.Retry("not yet", after="100ms") if answer == "later" else answer for answer in answers]


def verify(step):
    async def was_taken(event):
        return await ask("GET", f"/{step}/{event.value.id}")

    return was_taken


place = {"lane": "lane", "number": "number"}
# No version: only the lanes' order and the fencing of old owners keep these rows right.
orders.step("save", SqlUpsert(DATABASE, table="latest", primary_key=["lane"], columns=place), timeout="5s")
# The same again, for the reruns. Those go back and forth, which would hide a fault in the order of `save`.
filed = SqlUpsert(DATABASE, table="filed", primary_key=["lane"], columns=place | {"serial": "serial"})
orders.step("file", filed, timeout="5s")
orders.step(
    "count",
    Sql(
        DATABASE,
        statement=[
            "INSERT INTO totals VALUES (:lane, 1) ON CONFLICT (lane) DO UPDATE SET total = totals.total + 1",
            "INSERT INTO increments (lane, number) VALUES (:lane, :number)",
        ],
        parameters=place,
    ),
    timeout="5s",
)


@orders.transactional("book", url=DATABASE, timeout="5s", concurrency=8)
async def book(event: semel.Event[Order], connection):
    # Only the database knows the serial, so after a crash nothing but the stored result can give it again.
    insert = "INSERT INTO bookings (lane, number) VALUES (%s, %s) RETURNING arrival"
    [serial] = await (await connection.execute(insert, (event.value.lane, event.value.number))).fetchone()
    return Receipt(serial=serial)


orders.step("put", HttpPut(f"{HTTP}/lanes/{{lane}}", version="number"), timeout="5s")


@orders.batch("index", kind="idempotent", size=SIZES["index"], linger="100ms", timeout="5s")
async def index(events: list[semel.Event[Order]]):
    return await post("index", events)


orders.step("charge", HttpPost(f"{HTTP}/charges", key_window="24h"), timeout="5s", concurrency=64)


@orders.batch("bill", kind="keyed", window="24h", size=SIZES["bill"], linger="100ms", timeout="5s")
async def bill(events: list[semel.Event[Order]]):
    return await post("bill", events, "book")


orders.step(
    "remind",
    Sql(
        DATABASE,
        statement="INSERT INTO reminders (lane, number, time) VALUES (:lane, :number, :time)",
        parameters=place | {"time": "time"},
    ),
    timeout="5s",
    delay=f"{DELAY}ms",
)
orders.step(
    "mail",
    Email(SMTP, sender="shop@shop.example", to="ada@customer.example", subject="{id}", text="Thank you."),
    when="mail",
    timeout="5s",
    concurrency=CONCURRENCY["mail"],
    verify=verify("mail"),
)


@orders.batch(
    "ship",
    kind="unsafe",
    size=SIZES["ship"],
    when="ship",
    timeout="5s",
    concurrency=CONCURRENCY["ship"],
    verify=verify("ship"),
)
async def ship(events: list[semel.Event[Order]]):
    return await post("ship", events, "bill")


@orders.unsafe_to_repeat(
    "nudge",
    debounce=f"{DEBOUNCE}ms",
    debounce_max=f"{DEBOUNCE_MAX}ms",
    timeout="5s",
    concurrency=CONCURRENCY["nudge"],
    verify=verify("nudge"),
)
async def nudge(event: semel.Event[Order]):
    await post("nudge", [event], "book", "bill")
