"""Dead letters through the command line, on real Kafka and SQLite, with a worker that is killed."""

import json

import pytest

from tests.faults.rig import ROUTES, Rig, once
from tests.operations.test_on_kafka import command
from tests.support.database import Database

ORDERS = 120


@pytest.fixture
def rig(kafka, tmp_path):
    with Rig(kafka, tmp_path) as made:
        yield made


def letters(rig, *args, **options):
    output = command(rig, "dead-letters", *args, "--json", **options)
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


@pytest.mark.parametrize("route", ["routed", pytest.param("partitioned", marks=pytest.mark.long)])
def test_a_redrive_outlasts_a_kill_runs_each_event_once_and_turns_no_order_back(rig, tmp_path, route):
    database = Database(f"sqlite:///{tmp_path}/shop.db")
    database("CREATE TABLE orders (id integer PRIMARY KEY, status text)")
    columns = {"id": "order", "status": "status"}
    save = {"name": "save", "type": "sql_upsert", "url": database.url, "table": "orders", "primary_key": ["id"]}
    steps = save | {"columns": columns}, rig.keyed("orders", name="charge", when="status == 'placed'")
    faulty = "abs(cents) > `0`"
    pipeline = rig.pipeline("orders", *steps, partitions=2, order_by="order", partitioned=ROUTES[route], when=faulty)

    def send(status, cents, orders):
        rig.send(
            "orders",
            *({"id": f"{status}-{n}", "order": n, "status": status, "cents": cents} for n in orders),
            partition=0,
        )

    send("placed", "12.50", range(ORDERS))
    send("paid", 1250, range(0, ORDERS, 2))
    rig.send("orders", b"{", partition=1)
    rig.run()
    rig.kafka.produce(f"{rig.name}-dead-letters", [b"a stranger's"])
    assert [cause["count"] for cause in letters(rig, "list")] == [ORDERS, 1]
    [shown] = letters(rig, "show", f"{rig.topic('orders')}/0@7")
    assert json.loads(shown["value"])["id"] == "placed-7"

    del pipeline["when"]
    redrive = "redrive", "--cause", "abs"
    *_, plan = letters(rig, *redrive, "--dry-run")
    assert [(each["calls"], each["later"]) for each in plan["calls"]] == [(ORDERS * 3 // 2, ORDERS // 2), (ORDERS, 0)]
    assert letters(rig, *redrive, "--rate", "60/s")[-1]["repair"]["state"] == "queued"
    assert letters(rig, *redrive)[-1]["verdicts"] == {"queued": ORDERS}

    worker = rig.start()
    rig.until(lambda: len(rig.effects("orders")) > 20)
    worker.kill()
    assert len(rig.effects("orders")) < ORDERS
    send("shipped", 1250, range(0, ORDERS, 3))
    rig.run(disk="b")

    expected = [(n, "placed" if n % 2 and n % 3 else "paid" if n % 3 else "shipped") for n in range(ORDERS)]
    assert database("SELECT * FROM orders ORDER BY id") == expected
    assert rig.effects("orders") == once(f"placed-{n}" for n in range(ORDERS))

    worker, calls = rig.start(disk="b"), len(rig.calls("orders"))
    still, plan = letters(rig, "redrive", code=1)
    assert (still["verdict"], plan["repair"]) == ("invalid", None)
    letters(rig, "dismiss", "--all")
    rig.until(lambda: not letters(rig, "list"))
    rig.stop(worker)
    assert len(rig.calls("orders")) == calls
    assert len(rig.kafka.read(f"{rig.name}-dead-letters")) == ORDERS + 2
