"""The engine's `Log`, on a real cluster."""

from collections.abc import Collection, Iterable, Mapping
from functools import partial

from aiokafka.partitioner import murmur2
from aiokafka.protocol.admin import CreateTopicsRequest, DeleteRecordsRequest, DescribeConfigsRequest
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.group import HeartbeatRequest
from aiokafka.protocol.offset import OffsetRequest

from semel.core.errors import ConfigError
from semel.core.settings import MIB
from semel.engine.layout import REPLICAS, durability
from semel.engine.log import LATEST, GroupOffset, Outgoing, Place, Topic
from semel.kafka import refusals
from semel.kafka.cluster import GROUP, Cluster, by_topic
from semel.kafka.reading import Fetcher, KafkaCursor
from semel.kafka.refusals import Passing, check
from semel.kafka.writing import OURS, KafkaWriter, Sender

_TOPIC_RESOURCE, _READ_COMMITTED, _TIMEOUT_MS = 2, 1, 8000
_BAD_REPLICAS = 38


class KafkaLog:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._fetcher = Fetcher(cluster)
        self._largest: dict[str, int] = {}
        self._replicas = REPLICAS
        self._sender = Sender(cluster, self._largest)

    async def topics(self, names: Collection[str]) -> dict[str, Topic]:
        return await self.cluster.persist(partial(self.cluster.topics, names))

    async def config(self, topic: str) -> dict[str, str]:
        async def ask() -> dict[str, str]:
            response = await self.cluster.send_to_any(DescribeConfigsRequest([(_TOPIC_RESOURCE, topic, None)]))
            [(code, detail, _, _, entries)] = response.resources
            check(code, "DescribeConfigs", f'topic "{topic}"', detail)
            return {name: value for name, value, *_ in entries}

        config = await self.cluster.persist(ask)
        self._largest[topic] = int(config["max.message.bytes"])
        return config

    async def create(self, topic: str, partitions: int, replicas: int | None, config: Mapping[str, str]) -> None:
        cluster = self.cluster

        async def ask() -> None:
            if topic not in await cluster.topics([topic]):
                copies = replicas or self._replicas
                wish = topic, partitions, copies, list[None](), list({**durability(copies), **config}.items())
                address = cluster.brokers.get(cluster.controller) or next(iter(cluster.brokers.values()))
                response = await cluster.send(address, CreateTopicsRequest([wish], _TIMEOUT_MS, False), "admin")
                [(_, code, detail)] = response.topic_errors
                if code == _BAD_REPLICAS and not replicas and copies > 1:
                    # Only the controller counts a broker that is down for the moment, so it is asked for three first.
                    self._replicas = copies - 1
                    return await ask()
                if code == _BAD_REPLICAS:
                    raise ConfigError(f'replicas: the topic "{topic}" cannot be made. {detail} Lower the option.')
                check(0 if code == refusals.TOPIC_EXISTS else code, "Create", f'topic "{topic}"', detail)
                if topic not in await cluster.topics([topic]):
                    raise Passing(f'the topic "{topic}" has not appeared', refusals.UNKNOWN_TOPIC)
            return None

        await cluster.persist(ask)

    async def offsets(self, places: Collection[Place], at: int) -> dict[Place, int]:
        async def ask() -> dict[Place, int]:
            found = {}
            for address, some in (await self.cluster.by_leader(places)).items():
                request = OffsetRequest(-1, _READ_COMMITTED, by_topic((place, (at,)) for place in some))
                for topic, rows in (await self.cluster.send(address, request)).topics:
                    for number, code, _, offset in rows:
                        check(code, "Describe", f'topic "{topic}"')
                        found[Place(topic, number)] = offset
            return found

        # The ends come first: a record that arrives between the two questions must not be passed over.
        ends = await self.offsets(places, LATEST) if at >= 0 else {}
        return {place: ends[place] if at < 0 else at for place, at in (await self.cluster.persist(ask)).items()}

    async def group_offsets(self, group: str, places: Collection[Place]) -> dict[Place, GroupOffset]:
        topics = [(topic, [number for (number,) in rows]) for topic, rows in by_topic((p, ()) for p in places)]

        async def ask() -> dict[Place, GroupOffset]:
            address = await self.cluster.coordinator(GROUP, group)
            response = await self.cluster.send(address, OffsetFetchRequest(group, topics))
            check(response.error_code, "Describe", f'group "{group}"')  # or a restart would read as "no offsets"
            found = {}
            for topic, rows in response.topics:
                for number, offset, metadata, code in rows:
                    check(code, "Describe", f'topic "{topic}"')
                    if offset >= 0:
                        found[Place(topic, number)] = GroupOffset(offset, metadata == OURS)
            return found

        return await self.cluster.persist(ask) if places else {}

    def cursor(self, place: Place, offset: int, size: int = MIB) -> KafkaCursor:
        return KafkaCursor(self._fetcher, place, offset, size)

    async def append(self, records: Mapping[Place, Iterable[Outgoing]]) -> dict[Place, int]:
        return await self._sender.send(self._sender.encode(records))

    async def fence(self, transactional_id: str) -> KafkaWriter:
        return await KafkaWriter.fence(self.cluster, self._largest, transactional_id)

    async def purge(self, before: Mapping[Place, int]) -> None:
        async def ask() -> None:
            for address, places in (await self.cluster.by_leader(before)).items():
                request = DeleteRecordsRequest(by_topic((place, (before[place],)) for place in places), _TIMEOUT_MS)
                for topic, rows, *_ in (await self.cluster.send(address, request, "admin")).topics:
                    for _, _, code, *_ in rows:
                        check(code, "Delete", f'topic "{topic}"')

        await self.cluster.persist(ask)

    def partition_for(self, key: bytes, partitions: int) -> int:
        return int(murmur2(key) & 0x7FFFFFFF) % partitions

    async def is_member(self, group: str, generation: int, member: str) -> bool:
        """Whether no later assignment has been made. One that is being prepared still waits for this member."""

        async def ask() -> bool:
            address = await self.cluster.coordinator(GROUP, group)
            code = (await self.cluster.send(address, HeartbeatRequest(group, generation, member))).error_code
            if code in (refusals.ILLEGAL_GENERATION, refusals.UNKNOWN_MEMBER, refusals.FENCED_INSTANCE):
                return False
            check(0 if code == refusals.REBALANCING else code, "Read", f'group "{group}"')
            return True

        return await self.cluster.persist(ask)

    def close(self) -> None:
        self._fetcher.close()
        self.cluster.close()
