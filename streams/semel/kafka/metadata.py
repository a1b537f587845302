"""Version 10 of Kafka's Metadata call, the first that gives topic ids. aiokafka stops at version 5."""

from collections.abc import Collection
from io import BytesIO
from typing import Any

from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Schema, TaggedFields

_Text = CompactString("utf-8")
_Tags = ("tags", TaggedFields)


class _Uuid:
    @staticmethod
    def encode(value: bytes) -> bytes:
        return value

    @staticmethod
    def decode(data: BytesIO) -> str:
        return data.read(16).hex()


class _Response(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", CompactArray(("id", Int32), ("host", _Text), ("port", Int32), ("rack", _Text), _Tags)),
        ("cluster_id", _Text),
        ("controller_id", Int32),
        (
            "topics",
            CompactArray(
                ("error_code", Int16),
                ("name", _Text),
                ("id", _Uuid),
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
                        _Tags,
                    ),
                ),
                ("operations", Int32),
                _Tags,
            ),
        ),
        ("operations", Int32),
        _Tags,
    )


class _Request(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 3, 10, True, _Response
    SCHEMA = Schema(
        ("topics", CompactArray(("id", _Uuid), ("name", _Text), _Tags)),
        ("create_missing", Boolean),
        ("with_cluster_operations", Boolean),
        ("with_topic_operations", Boolean),
        _Tags,
    )


class MetadataRequest(Request[_Request]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, topics: Collection[str]) -> None:
        self._topics = [(bytes(16), name, dict[int, bytes]()) for name in topics]

    def build(self, version: Any) -> Any:
        return version(self._topics, False, False, False, {})
