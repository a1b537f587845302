"""The engine's `Log`, on a real cluster."""

import logging
from collections.abc import Collection, Iterable, Mapping
from functools import partial

from aiokafka.protocol.admin import DeleteRecordsRequest, DescribeConfigsRequest
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.group import HeartbeatRequest
from aiokafka.protocol.offset import OffsetRequest

from semel.core.errors import ConfigError
from semel.core.settings import MIB
from semel.kafka import refusals
from semel.kafka.altering import TOPIC_RESOURCE, AlterRequest
from semel.kafka.cluster import GROUP, Cluster, by_place, by_topic, numbers_by_topic
from semel.kafka.creating import Creator
from semel.kafka.reading import Fetcher, KafkaCursor
from semel.kafka.records import marker_time
from semel.kafka.refusals import Passing, check, check_whole
from semel.kafka.versions import Unsupported
from semel.kafka.writing import OURS, KafkaWriter, Sender
from semel.log import LATEST, WRITTEN, GroupOffset, Outgoing, Topic, TopicPartition
from semel.log.configs import Described

logger = logging.getLogger("semel")

_TIMEOUT_MS = 8000


class KafkaLog:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._fetcher = Fetcher(cluster)
        self._largest: dict[str, int] = {}
        self._creator = Creator(cluster)
        self._unpurged: set[str] = set()
        self._sender = Sender(cluster, self._largest)

    async def topics(self, names: Collection[str]) -> dict[str, Topic]:
        return await self.cluster.persist(partial(self.cluster.topics, names))

    async def config(self, topic: str) -> dict[str, str]:
        async def ask() -> dict[str, str]:
            try:
                response = await self.cluster.send_to_any(DescribeConfigsRequest([(TOPIC_RESOURCE, topic, None)]))
            except Unsupported:
                return {}
            check_whole([topic], [name for _, _, _, name, _ in response.resources])
            [(code, detail, _, _, entries)] = response.resources
            check(code, "DescribeConfigs", f'topic "{topic}"', detail)
            return {name: value for name, value, *_ in entries if value is not None}

        config = Described(await self.cluster.persist(ask))
        self._largest[topic] = int(config["max.message.bytes"])
        return config

    async def create(self, topic: str, partitions: int, replicas: int | None, config: Mapping[str, str]) -> None:
        await self._creator.create(topic, partitions, replicas, config)

    async def alter(self, topic: str, config: Mapping[str, str]) -> None:
        async def ask() -> None:
            response = await self.cluster.send_to_any(AlterRequest(topic, config))
            check_whole([topic], [name for *_, name in response.resources])
            [(code, detail, _, _)] = response.resources
            if code in (refusals.BAD_CONFIG, refusals.BAD_REQUEST, refusals.POLICY):
                raise ConfigError(f'Kafka refuses to change the topic "{topic}": {str(detail or code).rstrip(". ")}.')
            check(code, "AlterConfigs", f'topic "{topic}"', detail)

        await self.cluster.persist(ask)

    async def offsets(self, places: Collection[TopicPartition], at: int) -> dict[TopicPartition, int]:
        committed, time = (0, LATEST) if at == WRITTEN else (1, at)

        async def ask() -> dict[TopicPartition, int]:
            found = {}
            for address, some in (await self.cluster.by_leader(places)).items():
                request = OffsetRequest(-1, committed, by_topic((place, (time,)) for place in some))
                answers = by_place((await self.cluster.send(address, request)).topics)
                for place, (code, _, offset) in answers.items():
                    check(code, "Describe", f'topic "{place.topic}"')
                    if offset < 0 and at < 0:
                        raise Passing(f"Kafka does not know yet where {place} begins and ends", -1)
                    found[place] = offset
            check_whole(places, found)
            return found

        # The ends come first: a record that arrives between the two questions must not be passed over.
        ends = await self.offsets(places, LATEST) if at >= 0 else {}
        return {place: ends[place] if at < 0 else at for place, at in (await self.cluster.persist(ask)).items()}

    async def commit_time(self, place: TopicPartition, end: int) -> float | None:
        async def ask() -> float | None:
            if (fetched := await self._fetcher.fetch(place, end, 1, 0, "peek")) is None:
                return None
            check(fetched.code, "Read", f'topic "{place.topic}"')
            return marker_time(fetched.data)

        return await self.cluster.persist(ask)

    async def group_offsets(self, group: str, places: Collection[TopicPartition]) -> dict[TopicPartition, GroupOffset]:
        async def ask() -> dict[TopicPartition, GroupOffset]:
            address = await self.cluster.coordinator(GROUP, group)
            response = await self.cluster.send(address, OffsetFetchRequest(group, numbers_by_topic(places)))
            if response.error_code == refusals.NO_GROUP:
                return {}
            check(response.error_code, "Describe", f'group "{group}"')  # or a restart would read as "no offsets"
            answers, found = by_place(response.topics), {}
            for place, (offset, metadata, code) in answers.items():
                check(code, "Describe", f'topic "{place.topic}"')
                if offset >= 0:
                    found[place] = GroupOffset(offset, metadata == OURS)
            check_whole(places, answers)
            return found

        return await self.cluster.persist(ask) if places else {}

    def cursor(self, place: TopicPartition, offset: int, size: int = MIB) -> KafkaCursor:
        return KafkaCursor(self._fetcher, place, offset, size)

    async def append(self, records: Mapping[TopicPartition, Iterable[Outgoing]]) -> dict[TopicPartition, int]:
        return await self._sender.send(self._sender.encode(records))

    async def fence(self, transactional_id: str) -> KafkaWriter:
        return await KafkaWriter.fence(self.cluster, self._largest, transactional_id)

    async def purge(self, before: Mapping[TopicPartition, int]) -> bool:
        async def ask() -> None:
            for address, places in (await self.cluster.by_leader(before)).items():
                request = DeleteRecordsRequest(by_topic((place, (before[place],)) for place in places), _TIMEOUT_MS)
                answers = by_place((await self.cluster.send(address, request, "admin")).topics)
                for place, (_, code, *_) in answers.items():
                    if code == refusals.POLICY:
                        self._leave_unpurged(place.topic, "Kafka's policy forbids DeleteRecords.")
                    else:
                        check(code, "Delete", f'topic "{place.topic}"')
                        self._unpurged.discard(place.topic)
                check_whole(places, answers)

        try:
            await self.cluster.persist(ask)
        except Unsupported as error:
            for place in before:
                self._leave_unpurged(place.topic, str(error))
        return self._unpurged.isdisjoint(place.topic for place in before)

    def _leave_unpurged(self, topic: str, why: str) -> None:
        if topic not in self._unpurged:
            self._unpurged.add(topic)
            advice = " A `partitioned` pipeline needs none." * topic.endswith("-lanes")
            logger.warning('The topic "%s" will grow for ever. %s%s', topic, why, advice)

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
