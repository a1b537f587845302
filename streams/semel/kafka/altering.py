"""Kafka's IncrementalAlterConfigs. aiokafka has only AlterConfigs, which resets every setting that it leaves out."""

from collections.abc import Mapping
from typing import Any

from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Array, Boolean, Int8, Int16, Int32, Schema, String

TOPIC_RESOURCE = 2
_SET = 0
_Text = String("utf-8")


class _Response(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 44, 0
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("resources", Array(("error_code", Int16), ("error_message", _Text), ("type", Int8), ("name", _Text))),
    )


class _Request(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 44, 0, _Response
    _CONFIGS = Array(("name", _Text), ("operation", Int8), ("value", _Text))
    SCHEMA = Schema(
        ("resources", Array(("type", Int8), ("name", _Text), ("configs", _CONFIGS))), ("validate_only", Boolean)
    )


class AlterRequest(Request[_Request]):  # type: ignore[misc]
    API_KEY = 44

    def __init__(self, topic: str, config: Mapping[str, str]) -> None:
        self._resources = [(TOPIC_RESOURCE, topic, [(name, _SET, value) for name, value in config.items()])]

    def build(self, version: Any) -> Any:
        return version(self._resources, False)
