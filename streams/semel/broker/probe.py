"""Ask a port whether a given Kafka cluster serves on it."""

import socket
import struct

from semel.broker.ports import HOST

# Metadata (API 3), version 2, correlation id 1, an empty client id, no topics.
_REQUEST = struct.pack(">ihhihi", 14, 3, 2, 1, 0, 0)
_LONGEST_REPLY = 4096


def answers(port: int, cluster_id: str) -> bool:
    """Whether that cluster replies, and lists a broker that clients can use."""
    try:
        with socket.create_connection((HOST, port), timeout=2) as connection:
            connection.sendall(_REQUEST)
            with connection.makefile("rb") as reply:
                size, _, brokers = struct.unpack(">Iii", reply.read(12))
                return 8 < size < _LONGEST_REPLY and brokers > 0 and cluster_id.encode() in reply.read(size - 8)
    except (OSError, struct.error):
        return False
