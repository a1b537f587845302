"""Each request that semel sends, with each kind of answer that the protocol allows. A proxy alters real ones."""

import pytest

from semel.core.errors import ConfigError
from semel.core.settings import Settings
from semel.kafka import cluster
from semel.kafka.connection import connect
from semel.kafka.groups import KafkaSurvey, reset_group
from semel.log import EARLIEST, LATEST, LogError, TopicPartition
from tests.kafka.proxy import Proxy, refuse

#: By request: the versions that Kafka 4 takes and semel can use, an error that passes, and a missing ACL.
REQUESTS = {
    "Produce": (range(3, 8), 6, 29),
    "Fetch": (range(4, 12), 56, 29),
    "ListOffsets": ((2, 3), 5, 29),
    "Metadata": ((4, 5, 10), 5, 29),
    "OffsetCommit": ((2, 3), 14, 30),
    "OffsetFetch": ((2, 3), 16, 30),
    "FindCoordinator": ((1,), 15, 30),
    "Heartbeat": ((0, 1), 16, 30),
    "DescribeGroups": ((0, 1, 2), 14, 30),
    "ListGroups": ((4,), 14, 31),
    "CreateTopics": ((2, 3), 41, 29),
    "DeleteRecords": ((0, 1, 2), 7, 29),
    "InitProducerId": ((0,), 51, 53),
    "AddPartitionsToTxn": ((0,), 51, 53),
    "AddOffsetsToTxn": ((0,), 16, 30),
    "EndTxn": ((0,), 15, 53),
    "TxnOffsetCommit": ((0,), 14, 30),
    "DescribeConfigs": ((1, 2), 7, 29),
}
#: Those whose answer has a row for each thing that was asked about, and the field that holds them.
LISTS = {
    **dict.fromkeys(["Produce", "Fetch", "ListOffsets", "Metadata", "OffsetCommit", "OffsetFetch"], "topics"),
    **dict.fromkeys(["AddPartitionsToTxn", "TxnOffsetCommit"], "errors"),
    "DeleteRecords": "topics",
    "DescribeGroups": "groups",
    "CreateTopics": "topic_errors",
    "DescribeConfigs": "resources",
}
BY_PARTITION = [name for name in LISTS if LISTS[name] in ("topics", "errors")]
TRANSACTIONAL = "Produce", "InitProducerId", "AddPartitionsToTxn", "AddOffsetsToTxn", "EndTxn", "TxnOffsetCommit"


class Errands:
    """Each has semel send one kind of request, and checks what came of it."""

    def __init__(self, log, proxy, kafka, name, stocked):
        self.log, self.proxy, self.kafka, self.name = log, proxy, kafka, name
        self.stocked, self.places = stocked, [TopicPartition(stocked, 0), TopicPartition(stocked, 1)]

    async def run(self, request):
        await getattr(self, "transaction" if request in TRANSACTIONAL else request)()

    def new_places(self):
        return [TopicPartition(self.kafka.create(self.name, 2), 0), TopicPartition(self.name, 1)]

    async def transaction(self):
        places = self.new_places()
        writer = await self.log.fence(self.name)
        ends = await writer.commit({p: [(None, b"x", ())] for p in places}, self.name, dict.fromkeys(places, 7))
        assert ends == dict.fromkeys(places, 1)
        await self.log.fence(self.name)  # which waits for the markers
        assert [(each.partition, each.value) for each in self.kafka.read(self.name)] == [(0, b"x"), (1, b"x")]
        assert self.kafka.committed(self.name, self.name) == {0: 7, 1: 7}

    async def Fetch(self):
        assert [record.value for record in await self.log.cursor(self.places[1], 0).read(wait=False)] == [b"b", b"c"]

    async def ListOffsets(self):
        assert await self.log.offsets(self.places, LATEST) == dict(zip(self.places, [1, 2], strict=True))

    async def Metadata(self):
        assert (await self.log.topics([self.stocked]))[self.stocked].partitions == 2

    async def OffsetCommit(self):
        await reset_group(self.log, self.name, dict.fromkeys(self.places, 1))
        assert self.kafka.committed(self.name, self.stocked) == {0: 1, 1: 1}

    async def OffsetFetch(self):
        assert await self.log.group_offsets(self.stocked, self.places) == dict.fromkeys(self.places, (1, False))

    FindCoordinator = OffsetFetch

    async def Heartbeat(self):
        assert not await self.log.is_member(self.stocked, 1, "nobody")

    async def ListGroups(self):
        assert not await KafkaSurvey(self.log).is_live(self.stocked)

    DescribeGroups = ListGroups

    async def CreateTopics(self):
        await self.log.create(self.name, 2, 1, {"retention.ms": "-1"})
        assert (self.kafka.topics()[self.name], self.kafka.settings(self.name)["retention.ms"]) == (2, "-1")

    async def DeleteRecords(self):
        places = self.new_places()
        await self.log.append({place: [(None, b"x", ())] for place in places})
        await self.log.purge(dict.fromkeys(places, 1))
        assert await self.log.offsets(places, EARLIEST) == dict.fromkeys(places, 1)

    async def DescribeConfigs(self):
        assert (await self.log.config(self.stocked))["retention.ms"] == "123456789"


@pytest.fixture(scope="module")
def stocked(kafka):
    """The name of a topic that has records, and of a group that has offsets in it."""
    topic = kafka.create("odd-answers", 2, retention_ms=123456789)
    kafka.produce(topic, "abc", partition=lambda index, _: min(index, 1), linger_ms=100)
    kafka.committed(topic, topic)  # It waits for a new broker's coordinator.
    kafka.reset(topic, topic, 1)
    return topic


@pytest.fixture
async def proxy(broker):
    async with Proxy.before(broker) as proxy:
        yield proxy


@pytest.fixture
def newest(request):
    """The versions on offer, where they are not the broker's own."""
    return {"ListGroups": 3} if "DescribeGroups" in request.node.name else {}


@pytest.fixture
async def errands(proxy, newest, kafka, name, stocked):
    proxy.newest |= newest
    async with connect(Settings(name, proxy.address)) as log:
        proxy.sent.clear()
        yield Errands(log, proxy, kafka, name, stocked)


@pytest.fixture
def impatient(monkeypatch):
    """Call it when all that is left to do is bound to fail."""
    return lambda: monkeypatch.setattr(cluster, "DEADLINE", 1.0)


@pytest.mark.parametrize(
    ("kind", "newest"),
    [
        pytest.param(name, {"ListGroups": 3} | {name: version}, id=f"{name}-{version}")
        for name, (versions, *_) in REQUESTS.items()
        for version in versions
    ],
)
async def test_each_version_works(errands, proxy, kind, newest):
    await errands.run(kind)
    assert [*proxy.sent[kind]] == [newest[kind]]


@pytest.mark.parametrize(
    ("kind", "newest"),
    [
        ("Fetch", {"Fetch": None}),
        ("ListOffsets", {"ListOffsets": 1}),
        ("OffsetFetch", {"OffsetFetch": 1}),
        ("FindCoordinator", {"FindCoordinator": 0}),
        ("InitProducerId", {"InitProducerId": None}),
        ("CreateTopics", {"CreateTopics": None}),
    ],
    ids=str,
)
async def test_a_request_that_is_not_on_offer_is_named(errands, kind):
    with pytest.raises(ConfigError, match=f"does not offer {kind}.*which semel needs for"):
        await errands.run(kind)


@pytest.mark.parametrize("kind", REQUESTS)
async def test_an_error_that_passes_is_waited_out(errands, proxy, kind):
    proxy.once(kind, refuse(REQUESTS[kind][1]))
    await errands.run(kind)
    assert proxy.sent[kind].total() > (kind != "CreateTopics")  # which first looks whether the topic has come


@pytest.mark.parametrize("kind", REQUESTS)
async def test_a_missing_acl_is_named(errands, proxy, kind):
    proxy.once(kind, refuse(REQUESTS[kind][2]))
    with pytest.raises(ConfigError, match=r'does not allow \w+ on the (topic|group|transactional id) "'):
        await errands.run(kind)


@pytest.mark.parametrize("kind", REQUESTS)
async def test_an_error_from_a_later_kafka_is_no_success(errands, proxy, kind):
    proxy.once(kind, refuse(999))
    with pytest.raises(LogError, match="error 999"):
        await errands.run(kind)


@pytest.mark.parametrize("kind", REQUESTS)
async def test_a_throttled_answer_counts_and_is_reported(errands, proxy, kind, caplog):
    proxy.once(kind, lambda answer, _: answer.update(throttle_time_ms=20))
    await errands.run(kind)
    assert f"is slowing {kind} requests down" in caplog.text


@pytest.mark.parametrize("kind", LISTS)
async def test_an_empty_answer_is_not_believed(errands, proxy, kind):
    proxy.once(kind, lambda answer, _: answer[LISTS[kind]].clear())
    await errands.run(kind)
    assert proxy.sent[kind].total() > (kind != "CreateTopics")


@pytest.mark.parametrize("kind", BY_PARTITION)
async def test_a_partition_that_is_left_out_is_not_taken_as_done(errands, proxy, kind):
    def leave_out(answer, _):
        [rows] = [field for field in answer[LISTS[kind]][0].values() if isinstance(field, list)]
        rows.remove(min(rows, key=lambda row: row.get("partition", row.get("partition_index"))))

    proxy.once(kind, leave_out)
    await errands.run(kind)
    assert proxy.sent[kind].total() > (kind != "Metadata")


@pytest.mark.parametrize("kind", sorted(REQUESTS.keys() - {"EndTxn"}))
async def test_an_answer_that_is_cut_short_is_asked_for_again(errands, proxy, kind):
    proxy.cut.add(kind)
    await errands.run(kind)
    assert not proxy.cut


async def test_the_end_of_a_transaction_is_not_sent_again_without_an_answer(errands, proxy):
    proxy.cut.add("EndTxn")
    with pytest.raises(LogError, match="did not answer"):
        await errands.run("EndTxn")
    assert proxy.sent["EndTxn"].total() == 1


@pytest.mark.parametrize("kind", ["Produce", "AddPartitionsToTxn", "AddOffsetsToTxn", "TxnOffsetCommit"])
@pytest.mark.parametrize("code", [47, 48, 90])
async def test_a_transaction_with_a_refused_part_is_not_committed(errands, proxy, kind, code):
    proxy.once(kind, refuse(code))
    with pytest.raises(LogError):
        await errands.run(kind)
    await errands.log.fence(errands.name)
    assert (errands.kafka.read(errands.name), proxy.sent["EndTxn"].total()) == ([], 0)


@pytest.mark.parametrize(
    ("code", "fix"), [(10, "max.message.bytes"), (18, "segment.bytes"), (32, "clock"), (87, "compacted")]
)
async def test_a_refused_record_comes_with_what_to_change(errands, proxy, code, fix):
    proxy.once("Produce", refuse(code))
    with pytest.raises(LogError, match=f'topic "{errands.name}".*{fix}'):
        await errands.run("Produce")


async def test_a_broker_that_knows_of_nothing_yet_does_not_make_a_topic_deleted(errands, proxy):
    def just_started(answer, request):
        refuse(3)(answer, request)
        answer["brokers"] = answer["topics"][0]["partitions"] = []

    proxy.once("Metadata", just_started)
    await errands.run("Metadata")


async def test_a_broker_that_offers_no_request_at_all_is_asked_again(errands, proxy):
    proxy.once("ApiVersions", lambda answer, _: answer.update(error_code=-1, api_versions=[]))
    await errands.run("Fetch")  # on a new connection
    assert proxy.sent["ApiVersions"].total() == 2


async def test_an_end_that_is_not_known_yet_is_not_an_offset(errands, proxy):
    proxy.once("ListOffsets", lambda answer, _: answer["topics"][0]["partitions"][0].update(offset=-1))
    await errands.run("ListOffsets")


async def test_an_error_for_a_whole_fetch_is_heeded(errands, proxy):
    proxy.once("Fetch", lambda answer, _: answer.update(error_code=70, topics=[]))
    await errands.run("Fetch")


async def test_a_group_that_is_not_found_has_no_offsets(errands, proxy):
    proxy.once("OffsetFetch", lambda answer, _: answer.update(error_code=69, topics=[]))
    assert await errands.log.group_offsets(errands.name, errands.places) == {}


async def test_a_topic_id_of_zeros_is_no_id(errands, proxy):
    assert (await errands.log.topics([errands.stocked]))[errands.stocked].id
    proxy.once("Metadata", lambda answer, _: answer["topics"][0].update(id=""))
    assert await errands.log.topics([errands.stocked]) == {errands.stocked: ("", 2)}


@pytest.mark.parametrize("write", ["append", "commit", "commit offsets"])
async def test_a_write_to_a_deleted_topic_fails_and_names_it(errands, impatient, write):
    log, name, [place, _] = errands.log, errands.name, errands.new_places()
    records, writer = {place: [(None, b"x", ())]}, await log.fence(name)
    await writer.commit(records, name, {place: 1})
    errands.kafka.delete(name)
    impatient()
    with pytest.raises(LogError, match=f'topic "{name}" does not exist'):
        if write == "append":
            await log.append(records)
        else:
            await writer.commit(*((records, name, {}) if write == "commit" else ({}, name, {place: 2})))


async def test_a_commits_time_is_that_of_its_marker(errands):
    log, name, [place, _] = errands.log, errands.name, errands.new_places()
    ends = await (await log.fence(name)).commit({place: [(None, b"x", ())]}, name, {})
    await log.fence(name)
    [record] = errands.kafka.read(name)
    assert await log.commit_time(place, ends[place]) >= record.timestamp / 1000
    assert await log.commit_time(place, 0) is None
