"""The input: JSON orders of about 250 bytes, each with an `event_id`."""

import functools
import random
from base64 import b64encode
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

#: Partition, key and value.
Message = tuple[int, bytes, bytes | None]

_ORDER = (
    b'{"event_id":"%032x","type":"order.paid","order":{"id":%d,"customer":"customer-%06d@example.com",'
    b'"status":"paid","cents":%d,"currency":"EUR","sku":"SKU-%05d","quantity":%d,"updated_at":"2026-01-15T10:%02d:00Z"}}'
)
_RECENT = 50_000


@dataclass(frozen=True)
class Orders:
    """A smaller `count` gives a prefix of the same deliveries. No two `series` share an id."""

    count: int
    repeats: bool = True  # whether every fifth delivery is a copy of a recent one
    series: int = 0

    @property
    def distinct(self) -> int:
        return self.count - self.count // 5 if self.repeats else self.count

    @property
    def ids(self) -> range:
        first = (self.series + 1) * 10**9 + 1
        return range(first, first + self.distinct)

    @property
    def id_sum(self) -> int:
        return sum(self.ids)

    def records(self, partitions: int) -> Iterator[Message]:
        """An order's id is its Kafka key, and decides its partition."""
        chance, id = random.Random(self.series), self.ids.start - 1
        recent: deque[Message] = deque(maxlen=_RECENT)
        for number in range(1, self.count + 1):
            bits = chance.getrandbits(128)
            if self.repeats and number % 5 == 0:
                yield recent[bits % len(recent)]
                continue
            id += 1
            value = _ORDER % (bits, id, bits % 999_983, bits % 49_999, bits % 9973, 1 + id % 5, id % 60)
            recent.append((id % partitions, b"%d" % id, value))
            yield recent[-1]


class Kept(Orders):
    """Orders that many contenders get. Making them takes as long as sending them, so they are made once."""

    def records(self, partitions: int) -> Iterator[Message]:
        return iter(_made(self, partitions))


@functools.lru_cache(maxsize=3)
def _made(orders: Orders, partitions: int) -> list[Message]:
    return list(Orders.records(orders, partitions))


class OneLane(Orders):
    """Changes to a single order. Each has the id that it would have had as its `customer`, to tell them apart."""

    ID = 1

    @property
    def id_sum(self) -> int:
        return self.ID * self.distinct

    def records(self, partitions: int) -> Iterator[Message]:
        for _, key, value in super().records(partitions):
            start, _, rest = value.partition(b'"id":%b,"customer":"' % key)
            yield 0, b"%d" % self.ID, b'%b"id":%d,"customer":"%b%b' % (start, self.ID, key, rest[rest.index(b'"') :])


class Large(Orders):
    """Orders of 900 kB. The padding is random, or compression would make them small again."""

    def records(self, partitions: int) -> Iterator[Message]:
        chance = random.Random(self.series)
        for partition, key, value in super().records(partitions):
            yield partition, key, b'%b,"padding":"%b"}' % (value[:-1], b64encode(chance.randbytes(675_000)))


def tally(*inputs: Orders) -> tuple[int, int]:
    """How many new orders there are, and the sum of their ids, which shows a repeat that hides a loss."""
    return sum(orders.distinct for orders in inputs), sum(orders.id_sum for orders in inputs)
