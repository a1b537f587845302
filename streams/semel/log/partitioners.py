"""Where the usual producers put a record that has a key."""

import math
from collections.abc import Callable, Collection
from zlib import crc32

from semel.log import partition_for


def _librdkafka(key: bytes, partitions: int) -> int:
    return crc32(key) % partitions


def _sarama(key: bytes, partitions: int) -> int:
    """FNV-1a, as a signed number."""
    value = 0x811C9DC5
    for byte in key:
        value = (value ^ byte) * 0x01000193 & 0xFFFFFFFF
    return min(value, (1 << 32) - value) % partitions


#: These names are the stored ones.
PARTITIONERS: dict[str, Callable[[bytes, int], int]] = {
    "murmur2": partition_for,
    "crc32": _librdkafka,
    "fnv1a": _sarama,
}


def chances(samples: Collection[tuple[bytes, int]], before: int, now: int) -> dict[str, float]:
    """Those that explain these keys and their partitions, in a topic that went from `before` to `now`.

    Each has the chance that a partitioner which the producers do not use would explain them as well.
    """
    histories = [before], [now], {before, now}, range(now, 0, -1)  # it may have had other sizes too
    found = {}
    for name, place in PARTITIONERS.items():
        fitting = [
            sizes
            for sizes in histories
            if all(any(place(key, size) == number for size in sizes) for key, number in samples)
        ]
        if fitting:
            found[name] = min(math.prod(_hit(number, sizes) for _, number in samples) for sizes in fitting)
    return found


def _hit(number: int, sizes: Collection[int]) -> float:
    """The chance that a random hash gives this partition at one of those sizes."""
    return 1 - math.prod(1 - 1 / size for size in sizes if size > number)
