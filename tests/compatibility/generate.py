"""Write what this release stores to a new folder of fixtures: `python -m tests.compatibility.generate format-2b`.

A release's fixtures are never written again. A new format, or a new kind of record, gets a folder beside them.
"""

import asyncio
import json
import sys
from datetime import timedelta

from semel import Hold, Reject, Unavailable
from semel.core.keys import digest, partition_of
from semel.engine.decode.router import wrap
from semel.log import TopicPartition
from tests.compatibility.shop import EPOCH, FIXTURES, Shop, order
from tests.engine.rig import run_until
from tests.repartition.yard import repartition_of, set_partitions

PARTITIONS = 3


def raising(error):
    async def call():
        raise error

    return call


TROUBLE = {
    ("charge", "failed"): raising(Reject("the card was declined")),
    ("charge", "discarded"): raising(Reject("the card was declined")),
    ("charge", "held"): raising(Hold("it is large")),
    ("charge", "released"): raising(Hold("it is large")),
    ("email", "doubted"): raising(ConnectionResetError("no answer")),
    ("charge", "charging"): lambda: asyncio.sleep(5),
    ("email", "mailing"): lambda: asyncio.sleep(20),
    ("file", "aside"): raising(Reject("there is no such drawer")),
    ("file", "waiting"): raising(Unavailable("the cabinet is locked")),
}


def repair(shop):
    """A rerun has begun, and waits for a pause to end, with a live event in its journal."""

    def send(*events):
        shop.send(*events, pipeline="stock")
        shop.run()

    send({"id": "s1", "lane": "a"}, {"id": "s2", "lane": "a"}, {"id": "private", "lane": "ann"}, {"no": "key"})
    shop.erase(lane="ann", pipeline="stock")
    shop.dismiss(pipeline="stock")
    shop.advance("1h")
    shop.rerun("count", rate="1/h")
    shop.send({"id": "s3", "lane": "a"}, pipeline="stock")
    run_until(shop, lambda: "completed" in shop.outcomes("s3"))
    shop.pause(pipeline="stock")
    shop.advance(EPOCH - shop.now.timestamp())


def repartition(shop):
    shop.stop()
    shop.log.grow("notes", PARTITIONS)
    for pipeline in "orders", "notes", "carts":
        shop.wait(repartition_of(shop, PARTITIONS, pipeline).run())
    set_partitions(shop, None)
    shop.run()


def live(shop):
    repair(shop)

    def send(*events, **options):
        shop.send(*events, pipeline="orders", **options)

    send(order("done", "Zoë", version=5, title="Harbour bridge closes after storm damages northern tower"))
    send(order("failed"), *map(order, ["held", "released", "doubted", "discarded"]))
    shop.send({"id": "aside", "lane": "a"}, {"id": "naïve ✓", "lane": "a"}, {"id": 7.5, "lane": 1}, pipeline="notes")
    for number, minutes in enumerate([100, 50, 0]):  # the last is parked, with 20 minutes left of its burst
        shop.send({"id": f"cart-{number}", "lane": "c"}, at=shop.now - timedelta(minutes=minutes), pipeline="carts")
    shop.run()
    shop.serve("ticks", 60)
    shop.serve("news", 1, ["urn:backlog"])
    shop.discard("discarded", pipeline="orders")
    shop.pause(tag="fax")
    send(order("paused", fax=True), order("queued", "failed"))
    shop.run()
    repartition(shop)

    send(order("mailing"), order("charging"), key="k", headers={"trace": "t-1"})
    shop.send({"id": "waiting", "lane": "b"}, pipeline="notes")
    shop.crash("after_effect", "charge", nth=2)
    shop.release("released", pipeline="orders")

    # Routed and not yet judged. The source's copy is compacted away, so that only the lane topic has it.
    send(order("routed"), key="k", headers={"trace": "t-2"})
    [(source, records)] = shop.log.records("orders").items()
    number = partition_of(digest(("routed",)), PARTITIONS)
    shop.log.write({TopicPartition(shop.settings.lane_topic("orders"), number): wrap(source, [records.pop()], 1)})


def main(name):
    folder = FIXTURES / name
    folder.mkdir()
    with Shop(folder / "rocksdb", now=EPOCH - 4000, trouble=TROUBLE) as shop:
        live(shop)
        shop.save(folder / "topics.jsonl")
        keys = {step: {call.key[-1]: call.idempotency_key for call in calls} for step, calls in shop.calls.items()}
        facts = {"now": shop.now.timestamp(), "idempotency_keys": keys}
        (folder / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")
    for pattern in ("*.lock", "LOCK", "LOG*"):  # a log names the machine's paths
        for path in list(folder.rglob(pattern)):
            path.unlink()


if __name__ == "__main__":
    main(sys.argv[1])
