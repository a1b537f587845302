"""The audit's index gives what reading the whole topic would, whatever happens to the topic or to its files."""

import asyncio
import json
import os
import random
import shutil
import threading
from contextlib import nullcontext
from dataclasses import replace

import pytest

from semel.core import audit
from semel.core.event import Source
from semel.core.settings import Settings
from semel.kafka.connection import connect
from semel.log import LogError, Topic, TopicPartition
from semel.operations.audit import Selection, read_audit
from semel.operations.index import segment, shelves
from semel.operations.index.segment import SPAN
from semel.operations.lookup import opened
from semel.testing.log import MemoryLog, _Partition
from tests.erasure.rig import shop

TOPIC = "shop-audit"


def line(at, key, lane=None, pipeline="orders", outcome="completed"):
    return audit.record(at, pipeline, "run", outcome, (key,), Source("orders", 0, 7), (lane,) if lane else ())


class Audit(MemoryLog):
    """Its records lie far apart, so that a few fill many segments. The nth has the time n."""

    def __init__(self, directory):
        super().__init__(lambda: 0)
        self.settings, self.count, self.fetched = Settings("shop", data_dir=directory), 0, 0

    async def anew(self, partitions=2):
        self._topics.clear()
        await self.create(TOPIC, partitions, None, {})
        return self

    def add(self, key, lane=None, partition=0, apart=SPAN // 10, **more):
        self.count += 1
        self.write({(place := TopicPartition(TOPIC, partition)): [(None, line(self.count, key, lane, **more), ())]})
        self._partitions[place].end += apart - 1

    def fill(self, count=100):
        for n in range(count):
            self.add(f"e{n}", f"l{n % 4}", n % 2)

    def cursor(self, place, offset, size=None):
        self.fetched += 1
        return super().cursor(place, offset, 1)

    @property
    def files(self):
        return sorted(path for path in self.settings.data_dir.rglob("*") if path.is_file())

    async def trail(self, of, name, pipelines=(), **options):
        async with opened(self, self.settings, pipelines) as lookup:
            return await lookup.trail("orders", of, (name,), **options)


def keys(trail):
    return [record["key"][0] for record in trail.records]


L1 = [f"e{n}" for n in range(1, 100, 4)]


@pytest.fixture
async def log(tmp_path):
    return await Audit(tmp_path / "data").anew()


async def eventually(ask):
    async with asyncio.timeout(60):
        while not (answer := await ask()):
            await asyncio.sleep(0.02)
    return answer


@pytest.mark.parametrize("seed", range(3))
async def test_it_agrees_with_a_scan_as_the_topic_grows_and_expires_and_files_are_harmed(log, seed):
    chance = random.Random(seed)
    async with opened(log, log.settings, ()) as lasting:
        for _ in range(40):
            for _ in range(chance.randrange(30)):
                names = f"e{chance.randrange(9)}", f"l{chance.randrange(3)}"
                apart, pipeline = chance.choice([1, 2, 9000, SPAN]), chance.choice(["orders", "orders", "other"])
                log.add(*names, chance.randrange(2), apart, pipeline=pipeline)
            place = TopicPartition(TOPIC, chance.randrange(2))
            log.write({place: [(None, value, ()) for value in (None, b"\xff", b'{"key":1}', b"[" * 2000)]})
            if chance.random() < 0.2:
                await log.purge({place: chance.randint(0, log._partitions[place].end)})
            for file in chance.sample(log.files, min(len(log.files), 2)):
                data = bytearray(file.read_bytes())
                data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
                file.write_bytes(chance.choice([data, data, data[: chance.randrange(1, len(data))]]))
                if chance.random() < 0.2:
                    file.unlink()
            of, name = chance.choice([("key", f"e{chance.randrange(10)}"), ("lane", f"l{chance.randrange(4)}")])
            stored = [each.value for some in log.records(TOPIC).values() for each in some]
            everything = sorted((json.loads(each) for each in stored if each and b'"v"' in each), key=lambda r: r["at"])
            wanted = [each for each in everything if each["pipeline"] == "orders" and each[of] == [name]]
            for trail in await lasting.trail("orders", of, (name,), most=7), await log.trail(of, name, most=7):
                assert (trail.records, trail.omitted, trail.behind) == (wanted[-7:], len(wanted[:-7]), 0)
                assert (trail.since and audit.timestamp(trail.since)) == (everything[0]["at"] if everything else None)


async def test_a_later_command_reads_only_its_answer_and_the_files_hold_no_names(log):
    log.fill()
    log.add("ann's order", "ann@example.com")
    await log.trail("key", "e0")
    log.fetched = 0
    assert keys(await log.trail("lane", "ann@example.com")) == ["ann's order"]
    assert log.fetched == 3  # that record, and each partition's first for its time
    assert len(log.files) == 11
    assert not any(b"ann" in file.read_bytes() for file in log.files)


async def test_a_small_audit_or_one_without_an_id_leaves_no_files(log):
    assert (await log.trail("key", "a")).since is None
    log.add("a")
    assert keys(await log.trail("key", "a")) == ["a"]
    log.fill()
    log._topics[TOPIC] = Topic("", 2)
    assert keys(await log.trail("lane", "l1")) == L1
    assert not log.settings.data_dir.exists()


async def test_a_disk_that_cannot_be_written_is_done_without(log, caplog):
    log.fill()
    log.settings.data_dir.write_text("not a directory")
    assert keys(await log.trail("lane", "l1")) == L1
    assert caplog.text.count("Check data_dir") == 1


@pytest.mark.parametrize("has_id", [True, False])
async def test_a_topic_that_is_made_anew_or_gains_a_partition_is_not_taken_for_the_old(log, has_id):
    def name(partitions):
        log._topics[TOPIC] = Topic(log._topics[TOPIC].id if has_id else "", partitions)

    log.fill()
    name(2)
    async with opened(log, log.settings, ()) as lookup:
        assert keys(await lookup.trail("orders", "lane", ("l1",))) == L1
        old = {file.parent for file in log.files}
        for directory in old:
            os.utime(directory, (0, 0))
        await log.anew()
        name(2)
        for n in range(200 if has_id else 20):
            log.add(f"new{n}", "l1" if n == 3 else "other", n % 2)
        assert keys(await lookup.trail("orders", "lane", ("l1",))) == ["new3"]
        log._partitions[TopicPartition(TOPIC, 2)] = _Partition()
        name(3)
        log.add("third", "l1", 2)
        assert keys(await lookup.trail("orders", "lane", ("l1",))) == ["new3", "third"]
        assert len(old) == has_id and not any(directory.exists() for directory in old)


async def test_files_go_with_the_topics_retention_and_at_the_limit_and_since_says_so(log, monkeypatch):
    for n in range(100):
        log.add(f"e{n}", "l", n % 2, SPAN // 2)
    assert ((await log.trail("lane", "l")).since, len(log.files)) == (1, 50)
    await log.purge({TopicPartition(TOPIC, n): 5 * SPAN for n in range(2)})
    assert ((await log.trail("lane", "l")).since, len(log.files)) == (21, 40)
    monkeypatch.setattr(shelves, "ON_DISK", 10 * SPAN)
    trail = await log.trail("lane", "l")
    assert (trail.since, len(log.files), trail.behind) == (82, 10, 0)
    assert keys(trail) == [f"e{n}" for n in range(80, 100)]


async def test_digests_that_collide_bring_no_strangers(log, monkeypatch):
    class Same:
        def update(self, _):
            pass

        def digest(self):
            return b"abcdef"

    monkeypatch.setattr(segment, "_new_hash", Same)
    log.fill()
    log.add("e1", "l1", pipeline="other")
    assert keys(await log.trail("lane", "l1")) == L1
    assert keys(await log.trail("key", "e1")) == ["e1"]
    assert keys(await log.trail("key", "l1")) == []


async def test_a_window_can_lie_around_an_old_record(log):
    log.fill()
    whole = await log.trail("lane", "l1")
    trail = await log.trail("lane", "l1", most=4, around=whole.positions[9])
    assert (keys(trail), trail.positions) == (L1[8:12], whole.positions[8:12])
    assert (trail.omitted, trail.later) == (8, 13)


async def test_records_from_before_lanes_are_found_by_the_keys_of_later_ones(log):
    log.add("done before")
    log.add("open", outcome="failed")
    log.add("another lane's")
    log.add("open", "l")
    log.add("unreadable", outcome="invalid")
    trail = await log.trail("lane", "l")
    assert ([each["outcome"] for each in trail.records], trail.lanes_since) == (["failed", "completed"], 3)
    assert len((await log.trail("key", "open")).records) == 2
    keyed = await log.trail("lane", "done before", shop(order_by=None).pipelines.values())
    assert (keys(keyed), keyed.lanes_since) == (["done before"], None)


async def test_hashed_names_are_found_by_their_values_or_their_hashes(log):
    log.settings = settings = replace(log.settings, hash_keys="a secret of some length")
    [key], [lane] = settings.audited(("e",)), settings.audited(("l",))
    log.add(key, lane)
    log.add("f", "another")
    assert keys(await log.trail("lane", "l")) == keys(await log.trail("key", key, hashed=True)) == [key]
    for text in ("l", lane):
        assert [each["key"] async for each in read_audit(log, settings, Selection(lane=text))] == [[key]]


async def test_records_from_before_hash_keys_are_found_and_given_as_later_ones_are(log):
    log.settings = settings = replace(log.settings, hash_keys="a secret of some length")
    [key], [lane] = settings.audited(("e",)), settings.audited(("l",))
    log.add("e")
    log.add("e", "l")
    log.add(key, lane)
    for trail in await log.trail("key", "e"), await log.trail("lane", "l"):
        assert (keys(trail), [each.get("lane") for each in trail.records]) == ([key] * 3, [None, [lane], [lane]])


async def test_a_follower_outlasts_an_outage_and_searches_do_not_wait_for_it(log):
    log.fill()
    log.add("latest", "l1", 1, apart=1)
    reachable = threading.Event()

    def another():
        if not reachable.is_set():
            raise LogError("Kafka is away")
        return nullcontext(log)

    async with opened(log, log.settings, (), follow=another) as lookup:

        async def caught_up():
            trail = await lookup.trail("orders", "lane", ("l1",))
            return None if trail.behind else trail

        early = await lookup.trail("orders", "lane", ("l1",))
        assert early.behind > 9 * SPAN and keys(early) == []
        reachable.set()
        assert keys(await eventually(caught_up)) == [*L1, "latest"]
        log.add("just now", "l1", 1, apart=1)
        assert keys(await lookup.trail("orders", "lane", ("l1",)))[-1] == "just now"
        shutil.rmtree(log.settings.data_dir)
        assert keys(await eventually(caught_up)) == [*L1, "latest", "just now"]
    assert not any(thread.name == "audit-index" for thread in threading.enumerate())


async def test_only_committed_records_are_found_on_kafka_across_segments(kafka, name, tmp_path):
    from confluent_kafka import Producer

    topic, settings = kafka.create(f"{name}-audit", 1), Settings(name, kafka.address, tmp_path)
    producer = Producer(kafka.config | {"transactional.id": name, "queue.buffering.max.messages": 2 * SPAN})
    producer.init_transactions(60)

    def begin(*lines):
        producer.begin_transaction()
        for each in lines:
            producer.produce(topic, each)
        producer.flush(60)

    begin(line(1, "first", "l"), *[line(1, "filler", "busy")] * (SPAN - 10))
    producer.commit_transaction(60)
    begin(*[line(2, "aborted", "l")] * 20)  # it lies in two segments
    producer.abort_transaction(60)
    begin(line(3, "second", "l"))
    producer.commit_transaction(60)
    begin(line(4, "open", "l"))
    async with connect(settings) as log, opened(log, settings, ()) as lookup:

        async def found(*wanted):
            got = keys(await lookup.trail("orders", "lane", ("l",)))
            assert got == [*wanted][: len(got)]
            return len(got) == len(wanted)

        await eventually(lambda: found("first", "second"))
        producer.commit_transaction(60)
        await eventually(lambda: found("first", "second", "open"))
        busy = await lookup.trail("orders", "lane", ("busy",))
        assert (len(busy.records), busy.omitted) == (1000, SPAN - 1010)
        await log.append({(place := TopicPartition(topic, 0)): [(None, line(5, "x", "m"), ())] * 1000})
        [(_, first), *_] = (await lookup.trail("orders", "lane", ("m",))).positions
        await (cursor := log.cursor(place, first + 1, 1)).read()
        assert cursor.position < cursor.at_hand == first + 1000
    assert len(list(tmp_path.glob(f"audit-index/{name}/*/0-*"))) == 2
