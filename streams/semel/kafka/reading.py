"""Read partitions at offsets of our own choosing, committed records only.

A cursor that is behind fetches by itself. Those that have caught up share one long poll for each broker.
"""

import asyncio
from collections.abc import Iterator
from typing import Any, NamedTuple

from aiokafka.protocol.fetch import FetchRequest

from semel.core.settings import MIB
from semel.engine.job import CHUNK
from semel.engine.log import LogError, Place
from semel.kafka.cluster import Address, Cluster, by_topic
from semel.kafka.records import Decoded, decode
from semel.kafka.refusals import check
from semel.ledger.formats import Record, metadata_size

_READ_COMMITTED = 1
# A poll cannot be joined once it is sent, so polls are short while records are arriving.
_LIVELY_WAIT, _QUIET_WAIT, _LIVELY_FOR = 5, 500, 3.0
#: Polls are at least this far apart, so that a trickle is handled in batches too.
_SPACING = 0.01
_RECORD_WEIGHT = 256


class Fetched(NamedTuple):
    code: int
    end: int
    aborted: list[tuple[int, int]]
    data: bytes


class _Wish(NamedTuple):
    place: Place
    offset: int
    size: int
    answer: asyncio.Future[Fetched]


class Fetcher:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._wishes: dict[Address, list[_Wish]] = {}
        self._polls: dict[Address, asyncio.Task[None]] = {}
        self._lively_until = 0.0

    async def fetch(self, place: Place, offset: int, size: int, channel: str) -> Fetched:
        address = await self.cluster.leader(place)
        return (await self._request(address, {place: (offset, size)}, 0, channel))[place]

    async def poll(self, place: Place, offset: int, size: int) -> Fetched:
        """As `fetch`, but it answers only once there is something at the offset, or some trouble."""
        address = await self.cluster.leader(place)
        wish = _Wish(place, offset, size, asyncio.Future())
        self._wishes.setdefault(address, []).append(wish)
        if address not in self._polls:
            self._polls[address] = asyncio.create_task(self._keep_polling(address))
        return await wish.answer

    def close(self) -> None:
        for task in list(self._polls.values()):
            task.cancel()

    async def _keep_polling(self, address: Address) -> None:
        time, wishes = asyncio.get_running_loop().time, list[_Wish]()
        try:
            while wishes := [wish for wish in wishes + self._wishes.pop(address, []) if not wish.answer.done()]:
                # One request names a partition once. Of several cursors on it, the last in line goes first.
                asked = {w.place: (w.offset, w.size) for w in sorted(wishes, key=lambda wish: -wish.offset)}
                began = time()
                answers = await self._request(
                    address, asked, _LIVELY_WAIT if began < self._lively_until else _QUIET_WAIT, "poll"
                )
                for place, offset, _, answer in wishes:
                    fetched = answers[place]
                    if answer.done() or not (fetched.code or fetched.end > offset):
                        continue
                    self._lively_until = time() + _LIVELY_FOR
                    answer.set_result(fetched if offset == asked[place][0] else Fetched(0, fetched.end, [], b""))
                await asyncio.sleep(max(began + _SPACING - time(), 0.0005))
        except Exception as error:
            for wish in wishes + self._wishes.pop(address, []):
                if not wish.answer.done():
                    wish.answer.set_exception(error)
        finally:
            del self._polls[address]

    async def _request(
        self, address: Address, asked: dict[Place, tuple[int, int]], wait: int, channel: str
    ) -> dict[Place, Fetched]:
        request = FetchRequest(wait, 1, 16 * MIB, _READ_COMMITTED, by_topic(asked.items()))
        response: Any = await self.cluster.send(address, request, channel)
        check(response.error_code, "Read", "cluster")
        return {
            Place(topic, number): Fetched(code, stable, aborted or [], data or b"")
            for topic, partitions in response.topics
            for number, code, _, stable, _, aborted, *_, data in partitions
        }


class KafkaCursor:
    def __init__(self, fetcher: Fetcher, place: Place, offset: int, size: int) -> None:
        self._fetcher = fetcher
        self._place = place
        self._size = size
        self._undecoded: Iterator[Decoded] = iter(())
        self._room = 0
        self._asked = False
        self._moving = True  # whether a plain fetch is worth a try, if the end is still ahead
        self.position = offset
        self.end = offset

    async def read(self, *, wait: bool = True) -> list[Record]:
        return [record for records, _ in await self.pieces(wait=wait) for record in records]

    async def pieces(self, *, wait: bool = True) -> Iterator[tuple[list[Record], int]]:
        # A compressed fetch may hold many times its size, and what is past that waits for the next read.
        start, self._room = self.position, 2 * self._size
        records = self._take()
        while self.position == start:
            polled = wait and self._asked and not (self._moving and self.position < self.end)
            fetched = await self._poll() if polled else None
            if fetched is None:
                fetched = await self._fetcher.cluster.persist(lambda: self._fetch("fetch" if wait else "peek"))
            self.end, self._undecoded = fetched.end, decode(fetched.data, fetched.aborted, start)
            records = self._take()
            self._asked, self._moving = True, polled or self.position > start
            if not wait:
                break
        return self._from(records)

    def _from(self, records: list[Record]) -> Iterator[tuple[list[Record], int]]:
        position = -1
        while position < self.position:
            yield records, (position := self.position)
            records = self._take() if self._room > 0 else []

    def _take(self) -> list[Record]:
        taken: list[Record] = []
        for records, position, compressed in self._undecoded:
            self.position = position
            taken += records
            self._room -= len(records) * _RECORD_WEIGHT
            if compressed:
                self._room -= sum([len(record.value or b"") + metadata_size(record) for record in records])
            if 2 * len(taken) > CHUNK or self._room <= 0:
                break
        return taken

    async def _fetch(self, channel: str) -> Fetched:
        fetched = await self._fetcher.fetch(self._place, self.position, self._size, channel)
        check(fetched.code, "Read", f'topic "{self._place.topic}"')
        return fetched

    async def _poll(self) -> Fetched | None:
        """None after any trouble, which a plain fetch then retries or reports."""
        try:
            fetched = await self._fetcher.poll(self._place, self.position, self._size)
        except LogError:
            return None
        return None if fetched.code else fetched
