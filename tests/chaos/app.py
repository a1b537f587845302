"""The app that the workers run: one step of every kind, with the unsafe one last."""

import os

import aiohttp

import semel
from semel_processors import Email, HttpPost, HttpPut, Sql, SqlUpsert
from tests.chaos.load import PARTITIONS, TOPIC
from tests.chaos.verdict import MAIL_CONCURRENCY

DATABASE, HTTP, SMTP = (os.environ[name] for name in ("CHAOS_DATABASE", "CHAOS_HTTP", "CHAOS_SMTP"))


async def was_sent(event):
    async with aiohttp.ClientSession() as session, session.get(f"{HTTP}/mail/{event.value['id']}") as reply:
        return await reply.json()


app = semel.App(
    "chaos",
    broker=os.environ["CHAOS_BROKER"],
    data_dir=os.environ["CHAOS_DATA_DIR"],
    partitions=PARTITIONS,
    session_timeout="2s",
)
orders = app.pipeline("orders", topic=TOPIC, key="id", order_by="lane", remember="30d", start="earliest")

place = {"lane": "lane", "number": "number"}
# No version: only the lanes' order and the fencing of old owners keep these rows right.
orders.step("save", SqlUpsert(DATABASE, table="latest", primary_key=["lane"], columns=place), timeout="5s")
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
orders.step("put", HttpPut(f"{HTTP}/lanes/{{lane}}", version="number"), timeout="5s")
orders.step("charge", HttpPost(f"{HTTP}/charges", key_window="24h"), timeout="5s", concurrency=64)
orders.step(
    "mail",
    Email(SMTP, sender="shop@shop.example", to="ada@customer.example", subject="{id}", text="Thank you."),
    when="mail",
    timeout="5s",
    concurrency=MAIL_CONCURRENCY,
    verify=was_sent,
)
