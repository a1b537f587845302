"""config/payments.toml, run as it is."""

import asyncio
import json
import sqlite3
from contextlib import closing

from aiohttp import web

from tests.support.hooks import SECRET, deliver
from tests.support.ports import free_port
from tests.support.smtp import SmtpReceiver
from tests.support.waiting import until
from tests.support.workers import ROOT


def test_three_deliveries_and_a_kill_after_the_charge_give_one_of_each_effect(kafka, name, receiver, workers, tmp_path):
    charges = {}

    async def respond(request):
        if request.path != "/charges":
            return web.Response()
        key = request.headers["Idempotency-Key"]
        if key not in charges:
            charges[key] = {"id": f"ch_{len(charges) + 1}", **request.json}
            await asyncio.Future()  # the money is taken, and the worker never hears of it
        return web.json_response(charges[key])

    receiver.respond, port = respond, free_port()
    order = {"order": "o-1", "email": "ada@example.com", "cents": 4200}
    event = json.dumps({"id": "evt_1", "type": "order.placed", "data": order}).encode()
    with SmtpReceiver() as smtp, closing(sqlite3.connect(tmp_path / "payments.db")) as database:
        database.executescript((ROOT / "config/payments.sql").read_text())
        env = {"APP_NAME": name, "KAFKA_BROKER": kafka.address, "PARTITIONS": 1, "SESSION_TIMEOUT": "2s"}
        env |= {"WEBHOOK_SECRET": SECRET, "PAYMENTS_URL": receiver.url, "CRM_URL": receiver.url, "SMTP_URL": smtp.url}
        env |= {"DATABASE_URL": ""}
        first = workers(ROOT / "config/payments.toml", "--port", port, env=env)
        deliver(port, "/hooks/orders", event, "standard")
        until(lambda: charges)
        first.kill()

        workers(ROOT / "config/payments.toml", "--port", port, env=env)
        for _ in range(2):
            deliver(port, "/hooks/orders", event, "standard")

        def outcomes():
            return [record["outcome"] for record in kafka.json(f"{name}-audit")]

        until(lambda: "completed" in (seen := outcomes()) and seen.count("duplicate") >= 2)
        assert database.execute("SELECT * FROM orders").fetchall() == [tuple(order.values())]
    assert list(charges.values()) == [{"id": "ch_1", "order": "o-1", "cents": 4200}]
    assert [request.path for request in receiver.requests] == ["/charges", "/charges", "/orders/o-1"]
    assert receiver.requests[-1].json == {"status": "paid", "charge": "ch_1"}
    [mail] = smtp.mails
    assert mail.recipients == ["ada@example.com"] and "ch_1" in mail.message.get_content()
