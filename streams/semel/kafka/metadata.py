"""Kafka's Metadata call. Version 10 is the first that gives topic ids, and aiokafka stops at version 5."""

from collections.abc import Collection, Iterator
from typing import Any

from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v4, MetadataRequest_v5
from aiokafka.protocol.types import Boolean, CompactArray, Int16, Int32, Schema

from semel.kafka.fields import TAGS, TEXT, Uuid


class _Response(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", CompactArray(("id", Int32), ("host", TEXT), ("port", Int32), ("rack", TEXT), TAGS)),
        ("cluster_id", TEXT),
        ("controller_id", Int32),
        (
            "topics",
            CompactArray(
                ("error_code", Int16),
                ("name", TEXT),
                ("id", Uuid),
                ("is_internal", Boolean),
                (
                    "partitions",
                    CompactArray(
                        ("error_code", Int16),
                        ("partition", Int32),
                        ("leader", Int32),
                        ("leader_epoch", Int32),
                        ("replicas", CompactArray(Int32)),
                        ("in_sync", CompactArray(Int32)),
                        ("offline", CompactArray(Int32)),
                        TAGS,
                    ),
                ),
                ("operations", Int32),
                TAGS,
            ),
        ),
        ("operations", Int32),
        TAGS,
    )


class _Request(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 3, 10, True, _Response
    SCHEMA = Schema(
        ("topics", CompactArray(("id", Uuid), ("name", TEXT), TAGS)),
        ("create_missing", Boolean),
        ("with_cluster_operations", Boolean),
        ("with_topic_operations", Boolean),
        TAGS,
    )


class MetadataRequest(Request[MetadataRequest_v4 | MetadataRequest_v5 | _Request]):  # type: ignore[misc]
    """None asks for every topic. Before version 4, asking about a missing topic may make it."""

    API_KEY = 3

    def __init__(self, topics: Collection[str] | None) -> None:
        self._topics = None if topics is None else list(topics)

    def build(self, version: Any) -> Any:
        if version is not _Request:
            return version(self._topics, False)
        return version(self._topics and [(bytes(16), name, {}) for name in self._topics], False, False, False, {})


def described(response: Any) -> Iterator[tuple[int, str, str, list[Any]]]:
    """Each topic's error code, name, id and partitions, in any version."""
    for code, name, *rest in response.topics:
        yield (code, name, rest[0], rest[2]) if isinstance(response, _Response) else (code, name, "", rest[1])


def replica_lists(response: Any) -> Iterator[list[int]]:
    """Each partition's brokers, whether or not they are up."""
    field = 4 if isinstance(response, _Response) else 3
    return (partition[field] for *_, partitions in described(response) for partition in partitions)
