"""Look at consumer groups from outside, and set their offsets, as Kafka's own consumer-groups tool does."""

from collections.abc import Mapping
from typing import Any

from aiokafka.protocol.admin import DescribeGroupsRequest_v0, DescribeGroupsRequest_v1, DescribeGroupsRequest_v2
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.commit import OffsetCommitRequest
from aiokafka.protocol.types import CompactArray, Int16, Int32, Schema

from semel.core.errors import SemelError
from semel.kafka import refusals
from semel.kafka.cluster import GROUP, by_place, by_topic
from semel.kafka.fields import TAGS, TEXT
from semel.kafka.log import KafkaLog
from semel.kafka.metadata import MetadataRequest
from semel.kafka.versions import Unsupported
from semel.log import TopicPartition

_NO_GENERATION, _NO_MEMBER, _BROKERS_RETENTION = -1, "", -1


class _Listed(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 16, 4
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("error_code", Int16),
        ("groups", CompactArray(("name", TEXT), ("protocol", TEXT), ("state", TEXT), TAGS)),
        TAGS,
    )


class _List(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 16, 4, True, _Listed
    SCHEMA = Schema(("states", CompactArray(TEXT)), TAGS)


class _ListGroupsRequest(Request[_List]):  # type: ignore[misc]
    """Version 4, the first that gives states. aiokafka stops at version 2."""

    API_KEY = 16

    def build(self, version: Any) -> Any:
        return version([], {})


class _DescribeGroupRequest(
    Request[DescribeGroupsRequest_v0 | DescribeGroupsRequest_v1 | DescribeGroupsRequest_v2]  # type: ignore[misc]
):
    """aiokafka reads the answer to version 3 wrongly."""

    API_KEY = 15

    def __init__(self, group: str) -> None:
        self._group = group

    def build(self, version: Any) -> Any:
        return version([self._group])


class KafkaSurvey:
    """What operations ask of a cluster beyond its `Log`."""

    def __init__(self, log: KafkaLog) -> None:
        self._cluster = log.cluster

    async def is_live(self, group: str) -> bool:
        """Whether it has members. A killed one counts until its session times out."""

        async def ask() -> bool:
            address = await self._cluster.coordinator(GROUP, group)
            try:
                # It is listed if it can be, because a live group on the new consumer protocol describes as dead.
                response = await self._cluster.send(address, _ListGroupsRequest())
                code, states = response.error_code, [state for name, _, state, *_ in response.groups if name == group]
            except Unsupported:
                response = await self._cluster.send(address, _DescribeGroupRequest(group))
                refusals.check_whole([group], [name for _, name, *_ in response.groups])
                [(code, _, *states, _, _, _)] = response.groups
            refusals.check(code, "Describe", f'group "{group}"')
            return any(state not in ("Empty", "Dead") for state in states)

        return await self._cluster.persist(ask)

    async def topics(self) -> list[str]:
        """All that this user may describe."""
        response = await self._cluster.persist(lambda: self._cluster.send_to_any(MetadataRequest(None)))
        return [name for _, name, *_ in response.topics]


class GroupInUse(SemelError):
    """The group has members. A killed one counts until its session times out."""


async def reset_group(log: KafkaLog, group: str, offsets: Mapping[TopicPartition, int]) -> None:
    """Raises `GroupInUse`, having changed nothing, unless the group is empty."""
    # Empty metadata is how a worker tells these offsets from the ones that it mirrored.
    topics = by_topic((place, (offset, "")) for place, offset in offsets.items())

    async def ask() -> None:
        request = OffsetCommitRequest(group, _NO_GENERATION, _NO_MEMBER, _BROKERS_RETENTION, topics)
        response = await log.cluster.send(await log.cluster.coordinator(GROUP, group), request)
        answers = by_place(response.topics)
        for place, (code,) in answers.items():
            if code in (refusals.UNKNOWN_MEMBER, refusals.ILLEGAL_GENERATION, refusals.REBALANCING):
                raise GroupInUse(f'the group "{group}" has members. Stop its workers first.')
            refusals.check(code, "Read", f'group "{group}" or the topic "{place.topic}"')
        refusals.check_whole(offsets, answers)

    await log.cluster.persist(ask)
