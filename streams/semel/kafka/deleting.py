"""Kafka's DeleteTopics. Version 6 is the first that names a topic by its id, and aiokafka stops at version 3."""

from typing import Any

from aiokafka.protocol.admin import DeleteTopicsRequest_v1, DeleteTopicsRequest_v2, DeleteTopicsRequest_v3
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import CompactArray, Int16, Int32, Schema

from semel.kafka.fields import TAGS, TEXT, Uuid

_TIMEOUT_MS = 8000


class _Response(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 20, 6
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("topics", CompactArray(("name", TEXT), ("id", Uuid), ("error_code", Int16), ("error_message", TEXT), TAGS)),
        TAGS,
    )


class _Request(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 20, 6, True, _Response
    SCHEMA = Schema(("topics", CompactArray(("name", TEXT), ("id", Uuid), TAGS)), ("timeout_ms", Int32), TAGS)


class DeleteRequest(
    Request[DeleteTopicsRequest_v1 | DeleteTopicsRequest_v2 | DeleteTopicsRequest_v3 | _Request]  # type: ignore[misc]
):
    """By its id wherever Kafka allows, so that a request which comes late cannot take the topic's successor."""

    API_KEY = 20

    def __init__(self, name: str, id: str) -> None:
        self._name, self._id = name, id

    def build(self, version: Any) -> Any:
        if version is not _Request:
            return version([self._name], _TIMEOUT_MS)
        topic = (None, bytes.fromhex(self._id)) if self._id else (self._name, bytes(16))
        return version([(*topic, {})], _TIMEOUT_MS, {})


def verdicts(response: Any) -> list[tuple[int, str | None]]:
    """Each topic's error code and message, in any version."""
    if isinstance(response, _Response):
        return [(code, detail) for _, _, code, detail, _ in response.topics]
    return [(code, None) for _, code in response.topic_error_codes]
