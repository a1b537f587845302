"""Erased bytes leave the files of a real broker and of real workers."""

import asyncio
import json
import os
import re
import shutil
import time
from collections import Counter
from contextlib import closing, suppress

import pytest
from confluent_kafka import Producer

from semel import App
from semel.broker import Broker
from semel.ledger.rocks import RocksStore
from semel.ledger.unused import remove_unused
from semel.log import TopicPartition
from semel.testing.log import MemoryLog
from tests.support.kafka import BROKER_SETTINGS, Kafka
from tests.support.waiting import until
from tests.support.workers import LONG_SESSION, semel

APP = "tests.erasure.app:app"
CUSTOMER, NOTE, OTHER = "ann-7f3a@example.com", "marker-c91d55e0", "other-40b2e6aa"
TOPICS = ["orders-open-changelog", "orders-seen-changelog", "orders-lanes", "dead-letters", "control", "notices"]


def files_with(directory, *texts):
    found = []
    for root, _, names in os.walk(directory):
        for path in (os.path.join(root, name) for name in names):
            with suppress(FileNotFoundError), open(path, "rb") as file:
                data = file.read()
                found += [path] * any(text.encode() in data for text in texts)
    return found


@pytest.mark.parametrize("size", [100, 100_000], ids=["in a table", "in a blob file"])
async def test_a_scrub_takes_deleted_values_out_of_a_local_copy(tmp_path, size):
    def value(text):
        return text.encode().ljust(size)

    with closing(RocksStore(tmp_path / "0")) as store:
        store.write([(b"e1", value(NOTE)), (b"e2", value(OTHER)), (b"s1", b"1234"), (b"t1", value(NOTE))])
    with closing(RocksStore(tmp_path / "0")) as store:
        await store.scrub()
        store.write([(b"e1", None), (b"t1", b"new"), (b"e3", value(NOTE))])
        store.write([(b"e3", None)])
        assert files_with(tmp_path, NOTE)
        await store.scrub()
        assert not files_with(tmp_path, NOTE)
        assert store.get_many([b"e1", b"e2", b"s1", b"t1"]) == [None, value(OTHER), b"1234", b"new"]


async def test_a_local_copy_can_be_closed_during_a_scrub(tmp_path):
    store = RocksStore(tmp_path / "0")
    store.write((b"e%d" % number, os.urandom(200)) for number in range(100_000))
    scrub = asyncio.create_task(store.scrub())
    while not (store._scrubbing.locked() or scrub.done()):
        await asyncio.sleep(0)
    store.close()
    await asyncio.gather(scrub, return_exceptions=True)
    with closing(RocksStore(tmp_path / "0")) as store:
        assert len(store.scan(b"e", b"f", 200_000)) == 100_000


async def test_only_old_closed_copies_of_a_pipeline_with_an_erasure_are_removed(tmp_path):
    names = "ledgers/shop/a/0", "ledgers/shop/a/1", "ledgers-2/shop/a/0", "ledgers/shop/b/0", "ledgers/x/a/0"
    paths = [tmp_path / name for name in names]
    stores = list(map(RocksStore, paths))
    for store in stores[1:]:
        store.close()
    log, settings = MemoryLog(time.time), App("shop", broker="embedded", data_dir=tmp_path).settings
    for pipeline, key in ("a", b"y"), ("b", b"p"):
        await log.create(topic := settings.open_topic(pipeline), 2, 1, {})
        log.write({TopicPartition(topic, 0): [(key, b"x", ())]})
    await remove_unused(log, settings, time.time() + 2 * 3600)
    assert all(path.exists() for path in paths)
    await remove_unused(log, settings, time.time() + 13 * 3600)
    assert [path.exists() for path in paths] == [True, False, False, True, True]
    stores[0].close()


@pytest.fixture
def eager_broker(tmp_path_factory):
    """Only its rounds are quicker than by default."""
    quick = {"log.retention.check.interval.ms": "300", "log.segment.delete.delay.ms": "100"}
    server = Broker(tmp_path_factory.mktemp("broker"), settings=BROKER_SETTINGS | quick)
    server.start()
    yield server
    server.kill()


@pytest.mark.long
@pytest.mark.timeout(400)
def test_a_customer_leaves_the_files_of_the_broker_and_of_every_worker(eager_broker, workers, receiver, tmp_path):
    kafka, data = Kafka(eager_broker.address), eager_broker.directory / "data"
    options = {"name": "shop", "broker": kafka.address, "receiver": receiver.url, "session_timeout": LONG_SESSION}
    options |= {"standbys": 1, "notify": {"url": f"{receiver.url}/notice", "every": "1s"}}

    def env(disk, **more):
        return {"SHOP": json.dumps(options | {"data_dir": str(tmp_path / disk)} | more)}

    def command(*args):
        done = semel("-A", APP, *args, env=env("operator", retention={"erased": "16s"}), cwd=tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def topics_with(*texts):
        found = {os.path.basename(os.path.dirname(path)).rpartition("-")[0] for path in files_with(data, *texts)}
        return {name.removeprefix("shop-") for name in found} - {"in", "audit"}

    def order(id, customer=CUSTOMER, note=NOTE, **more):
        return {"id": id, "customer": customer, "note": note, "total": 1} | more

    def effects():
        return Counter(request.path for request in list(receiver.requests) if request.path != "/notice")

    def outcomes():
        return Counter(record["outcome"] for record in kafka.json("shop-audit"))

    # An earlier release's topics: no limit on compaction's lag, and segments of a week.
    kafka.create("shop-in", 2)
    for topic in map(json.loads, command("topics", "--json").splitlines()):
        if topic["kind"] == "topic" and topic["purpose"] not in ("source", "repairs"):
            settings = {
                name: value for name, value in topic["settings"].items() if not name.endswith(("lag.ms", "t.ms"))
            }
            kafka.create(topic["name"], topic["partitions"], **settings)
    anns = [order("done"), order(f"{NOTE}-key", bad=True), order("large", note=NOTE + "." * 80_000)]
    anns += [order("done", total=2), {"customer": CUSTOMER}, f'{{"customer": "{CUSTOMER}", "note": "{NOTE}'.encode()]
    kafka.produce("shop-in", [*anns, order("zed", "zed", OTHER, bad=True)], partition=0)
    first = workers(APP, env=env("a"))
    until(lambda: outcomes()["failed"] == 2 and outcomes()["invalid"] == 2)
    command("retry", "orders", f"{NOTE}-key")
    until(lambda: outcomes()["failed"] == 3)
    first.terminate()
    assert first.wait() == 0
    aborter = Producer(kafka.config | {"transactional.id": "aborter"})
    aborter.init_transactions(60)
    aborter.begin_transaction()
    for partition in range(2):
        for topic in ("shop-dead-letters", "shop-orders-open-changelog"):
            aborter.produce(topic, NOTE, key=b"e-aborted", partition=partition)
    aborter.flush(60)
    aborter.abort_transaction(60)

    # Each of two workers has a copy of both partitions, and one has a copy that it no longer uses.
    for disk in ("b/ledgers", "a/ledgers-2"):
        shutil.copytree(tmp_path / "a" / "ledgers", tmp_path / disk)
    assert topics_with(NOTE) == {*TOPICS}
    for copy in ("a/ledgers", "a/ledgers-2", "b/ledgers"):
        assert {os.path.splitext(path)[1] for path in files_with(tmp_path / copy, NOTE)} >= {".sst", ".blob"}
    both = [workers(APP, env=env(disk, retention={"erased": "16s"})) for disk in "ab"]
    until(lambda: all(re.search(r"runs partitions \[\d\]", worker.log) for worker in both))

    report = json.loads(command("erase", "orders", "--lane", CUSTOMER, "--json"))
    assert (report["outcome"], report["events"], report["open"]) == ("applied", 3, {"failed": 1, "processing": 1})
    assert {*report["settings"]} == {f"shop-{topic}" for topic in TOPICS}

    def left():
        return topics_with(NOTE, CUSTOMER) | {
            path for disk in "ab" for path in files_with(tmp_path / disk, NOTE, CUSTOMER)
        }

    with suppress(AssertionError):
        until(lambda: not left() or not all(worker.running for worker in both))
    assert not left()
    naming = {
        (name, record["outcome"].startswith(("erase", "scrub")))
        for record in kafka.json("shop-audit")
        for name in record
        if CUSTOMER in str(record[name])
    }
    assert naming == {("lane", False)}
    assert [letter.json["id"] for letter in kafka.read("shop-dead-letters")] == ["zed"]
    assert topics_with(OTHER) >= {"orders-open-changelog", "orders-seen-changelog", "dead-letters"}

    before = outcomes()["erased"]
    kafka.produce("shop-in", anns, partition=1)
    command("replay", "orders", "--from", "earliest")
    until(lambda: outcomes()["erased"] >= before + 2 * len(anns))
    assert not left()
    kafka.produce("shop-in", [order("new", note="hello")])
    until(lambda: effects() == {"/done": 1, "/new": 1})
    assert all(worker.running and "WARNING" not in worker.log for worker in both)
