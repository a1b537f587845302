"""Read partitions at offsets of our own choosing, committed records only.

A cursor that is behind fetches by itself. Those that have caught up share one long poll for each broker.
A fetch that a quota turns away has no partitions in its answer, and says nothing about where they end.
"""

import asyncio
import logging
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from aiokafka.protocol.fetch import FetchRequest

from semel.core.settings import MIB
from semel.kafka.channel import throttle
from semel.kafka.cluster import Address, Cluster, by_place, by_topic
from semel.kafka.pace import Pace
from semel.kafka.patience import LONGEST_HOLD
from semel.kafka.records import Decoded, decode, first_batch_end
from semel.kafka.refusals import check, check_whole
from semel.log import CHUNK, LogError, Record, TopicPartition, metadata_size

logger = logging.getLogger("semel")

_READ_COMMITTED = 1
# A poll cannot be joined once it is sent, so polls are short while records are arriving.
_LIVELY_WAIT, _QUIET_WAIT, _LIVELY_FOR = 5, 500, 3.0
#: Polls are at least this far apart, so that a trickle is handled in batches too.
_SPACING = 0.01
_RECORD_WEIGHT = 256
#: Before Kafka 3.8, a fetch's wait is all the time that a read of offloaded records gets (KIP-1018).
_SHORTEST_READ, _LONGEST_READ = 500, 8000
#: A broker measures a quota over about this many seconds, and never serves more at once than it allows in them.
_QUOTA_WINDOW = 11.0


class Fetched(NamedTuple):
    code: int
    end: int
    aborted: list[tuple[int, int]]
    data: bytes


class _Wish(NamedTuple):
    place: TopicPartition
    offset: int
    size: int
    answer: asyncio.Future[Fetched | None]


class Fetcher:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.pace = Pace()
        self._wishes: dict[Address, list[_Wish]] = {}
        self._polls: dict[Address, asyncio.Task[None]] = {}
        self._lively_until = 0.0

    async def fetch(
        self, place: TopicPartition, offset: int, size: int, wait: int, channel: Hashable
    ) -> Fetched | None:
        """None if a quota turned it away."""
        address = await self.cluster.leader(place)
        return (await self._request(address, {place: (offset, size)}, wait, channel)).get(place)

    async def poll(self, place: TopicPartition, offset: int, size: int) -> Fetched | None:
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
                    if answer.done():
                        continue
                    if (fetched := answers.get(place)) is None:
                        answer.set_result(None)  # together they may be more than the quota ever allows
                    elif fetched.code or fetched.end > offset:
                        self._lively_until = time() + _LIVELY_FOR
                        answer.set_result(fetched if offset == asked[place][0] else Fetched(0, fetched.end, [], b""))
                await asyncio.sleep(max(began + _SPACING - time(), 0.0005, self.pace.gap))
        except Exception as error:
            for wish in wishes + self._wishes.pop(address, []):
                if not wish.answer.done():
                    wish.answer.set_exception(error)
        finally:
            del self._polls[address]

    async def _request(
        self, address: Address, asked: dict[TopicPartition, tuple[int, int]], wait: int, channel: Hashable
    ) -> dict[TopicPartition, Fetched]:
        request = FetchRequest(wait, 1, 16 * MIB, _READ_COMMITTED, by_topic(asked.items()))
        sent = asyncio.get_running_loop().time()
        response: Any = await self.cluster.send(address, request, channel)
        check(getattr(response, "error_code", 0), "Read", "cluster")  # from version 7 on
        answers = {}
        for place, (code, high, stable, *rest, data) in by_place(response.topics).items():
            aborted = rest[0 if response.API_VERSION == 4 else 1]
            answers[place] = Fetched(code, high if stable < 0 else stable, aborted or [], data or b"")
        if throttle(response):
            self.pace.turned_away(sent)
        else:
            self.pace.served()
            check_whole(asked, answers)
        return answers


class KafkaCursor:
    def __init__(self, fetcher: Fetcher, place: TopicPartition, offset: int, size: int) -> None:
        self._fetcher = fetcher
        self._place = place
        self._size = size
        self._undecoded: Iterator[Decoded] = iter(())
        self._room = 0
        self._asked = False
        self._share = size  # what a fetch asks for, which a low quota makes less
        self._wait = 0  # milliseconds that a fetch needs for records that are known to be there
        self._stuck_at = -1  # the last position that it warned of
        self.position = offset
        self.end = self.at_hand = offset
        self.passed_aborted = False

    async def read(self, *, wait: bool = True) -> list[Record]:
        return [record for records, _ in await self.pieces(wait=wait) for record in records]

    async def pieces(self, *, wait: bool = True) -> Iterator[tuple[list[Record], int]]:
        # A compressed fetch may hold many times its size, and what is past that waits for the next read.
        start, self._room = self.position, 2 * self._size
        records = self._take()
        while self.position == start:
            polled = wait and self._asked and self.position >= self.end
            fetched = await self._poll() if polled else None
            if plain := fetched is None:
                fetched = await self._fetch_within_quota("fetch" if wait else "peek")
            assert fetched is not None
            self.end, self._undecoded = fetched.end, decode(fetched.data, fetched.aborted, start)
            self.at_hand = first_batch_end(fetched.data)
            self.passed_aborted |= bool(fetched.aborted)
            records, self._asked = self._take(), True
            if plain and self.position == start < self.end:
                self._wait_longer()
                await asyncio.sleep(_SPACING)
            if not wait:
                break
        return self._from(records)

    def _wait_longer(self) -> None:
        if self._wait == _LONGEST_READ and self._stuck_at != self.position:
            self._stuck_at = self.position
            logger.warning(
                "Kafka sends nothing of %s from offset %d, though it ends at %d. If those records are in tiered "
                "storage, check that, and the broker's remote.fetch.max.wait.ms. Trying again.",
                *(self._place, self.position, self.end),
            )
        self._wait = min(max(2 * self._wait, _SHORTEST_READ), _LONGEST_READ)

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

    async def _fetch_within_quota(self, channel: str) -> Fetched:
        time, pace = asyncio.get_running_loop().time, self._fetcher.pace
        await pace.turn(urgent=channel == "peek")
        began = halved = time()
        while (fetched := await self._fetcher.cluster.persist(lambda: self._fetch(channel))) is None:
            if time() > began + LONGEST_HOLD:
                raise LogError(
                    f"Kafka's quota lets nothing of {self._place} be read from offset {self.position}. Raise "
                    "consumer_byte_rate to more than a tenth of the topic's largest batch"
                )
            if time() > halved + _QUOTA_WINDOW:
                self._share, halved = max(self._share // 2, 1), time()
            await (asyncio.sleep(pace.gap) if channel == "peek" else pace.turn(urgent=False))
        if halved == began:
            self._share = min(self._share + self._share // 8 + 1, self._size)
        return fetched

    async def _fetch(self, channel: Hashable) -> Fetched | None:
        if self.position >= self.end:
            self._wait = 0
        # A fetch that takes its time keeps no other partition's waiting.
        channel = self._place if self._wait else channel
        if fetched := await self._fetcher.fetch(self._place, self.position, self._share, self._wait, channel):
            check(fetched.code, "Read", f'topic "{self._place.topic}"')
        return fetched

    async def _poll(self) -> Fetched | None:
        """None after any trouble, which a plain fetch then retries or reports."""
        try:
            fetched = await self._fetcher.poll(self._place, self.position, self._share)
        except LogError:
            return None
        return None if fetched is None or fetched.code else fetched
