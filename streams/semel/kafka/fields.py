"""Field types for the newer versions of Kafka's calls, which aiokafka does not define."""

from io import BytesIO

from aiokafka.protocol.types import CompactString, TaggedFields

TEXT = CompactString("utf-8")
TAGS = ("tags", TaggedFields)


class Uuid:
    @staticmethod
    def encode(value: bytes) -> bytes:
        return value

    @staticmethod
    def decode(data: BytesIO) -> str:
        """A broker that keeps no topic ids gives zeros, which mean unknown."""
        raw = data.read(16)
        return raw.hex() if any(raw) else ""
