"""Write records, plainly or in a transaction. Every send is acknowledged before anything is committed."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterable, Mapping
from functools import partial
from itertools import zip_longest
from typing import Any, Self

from aiokafka.protocol import transaction
from aiokafka.protocol.produce import ProduceRequest

from semel.core.settings import MIB
from semel.kafka.cluster import GROUP, TRANSACTION, Address, Cluster, by_place, by_topic, numbers_by_topic
from semel.kafka.epochs import NextEpochRequest
from semel.kafka.patience import LONGEST_HOLD
from semel.kafka.records import Producer, encode, following
from semel.kafka.refusals import NOT_ATTEMPTED, UNKNOWN_TOPIC, check, check_whole
from semel.log import LogError, Outgoing, TopicPartition

#: The metadata of the offsets that semel commits, by which it tells them from an outside reset.
OURS = "semel"
#: A dead worker's open transaction hides later records from readers for this long.
_TRANSACTION_TIMEOUT_MS = 10_000
#: A quota can hold a transaction's records back for far longer, and it would be tried again for ever.
_THROTTLED_TIMEOUT_MS = int(1000 * LONGEST_HOLD)
_BATCH = 900_000
_REQUEST = 4 * MIB
_CHANNELS = 8
_ALL_REPLICAS = -1
_TOPIC_FORBIDDEN, _GROUP_FORBIDDEN, _ID_FORBIDDEN, _TIMEOUT_TOO_LONG = 29, 30, 53, 50


class Sender:
    """Sends batches in order, one at a time for each partition, so that a retry cannot overtake."""

    def __init__(
        self,
        cluster: Cluster,
        largest: Mapping[str, int],
        id: str | None = None,
        producer: Producer | None = None,
    ) -> None:
        self._cluster = cluster
        self._largest = largest  # by topic, where it is known
        self._id = id
        self._producer = producer or Producer()
        self._sequences: defaultdict[TopicPartition, int] = defaultdict(int)

    def encode(
        self, records: Mapping[TopicPartition, Iterable[Outgoing]]
    ) -> dict[TopicPartition, list[tuple[bytes, int]]]:
        encoded = {}
        for place, outgoing in records.items():
            size = min(_BATCH, self._largest.get(place.topic, _BATCH))
            if batches := list(encode(outgoing, size, self._producer, self._sequences[place])):
                encoded[place] = batches
                self._sequences[place] = following(self._sequences[place], sum(count for _, count in batches))
        return encoded

    async def send(self, encoded: dict[TopicPartition, list[tuple[bytes, int]]]) -> dict[TopicPartition, int]:
        ends: dict[TopicPartition, int] = {}
        for batches in zip_longest(*encoded.values()):
            unsent = {place: batch for place, batch in zip(encoded, batches, strict=True) if batch}
            while unsent:
                await self._cluster.persist(partial(self._send_round, unsent, ends))
        return ends

    async def _send_round(
        self, unsent: dict[TopicPartition, tuple[bytes, int]], ends: dict[TopicPartition, int]
    ) -> None:
        leaders = await self._cluster.by_leader(unsent)
        await together(self._send_to(address, places, unsent, ends) for address, places in leaders.items())

    async def _send_to(
        self,
        address: Address,
        places: list[TopicPartition],
        unsent: dict[TopicPartition, tuple[bytes, int]],
        ends: dict[TopicPartition, int],
    ) -> None:
        size = 0
        places = [place for place in places if (size := size + len(unsent[place][0])) < _REQUEST] or places[:1]
        request = ProduceRequest(self._id, _ALL_REPLICAS, 8000, by_topic((p, unsent[p][:1]) for p in places))
        response = await self._cluster.send(address, request, _channel(self._id))
        answers = by_place(response.topics)
        for place, (code, offset, *_) in answers.items():
            if not code:
                ends[place] = offset + unsent.pop(place)[1]
        for place, (code, *_) in answers.items():
            check(code, "Write", f'topic "{place.topic}"')
        check_whole(places, answers)


class KafkaWriter:
    def __init__(
        self, cluster: Cluster, largest: Mapping[str, int], id: str, producer: Producer, *, patient: bool
    ) -> None:
        self._cluster = cluster
        self._largest = largest
        self._id = id
        self._patient = patient  # whether its transactions may take as long as a quota makes them
        self._usable = True
        self._become(producer)

    @classmethod
    async def fence(cls, cluster: Cluster, largest: Mapping[str, int], id: str) -> Self:
        patient = _rationed(cluster)
        timeout = _THROTTLED_TIMEOUT_MS if patient else _TRANSACTION_TIMEOUT_MS
        producer = await _init(cluster, id, partial(transaction.InitProducerIdRequest, id), timeout)
        return cls(cluster, largest, id, producer, patient=patient)

    async def commit(
        self, records: Mapping[TopicPartition, Iterable[Outgoing]], group: str, offsets: Mapping[TopicPartition, int]
    ) -> dict[TopicPartition, int]:
        return await self._transact(records, group, offsets)

    async def touch(self, places: Collection[TopicPartition]) -> None:
        await self._transact({}, "", {}, places)

    async def _transact(
        self,
        records: Mapping[TopicPartition, Iterable[Outgoing]],
        group: str,
        offsets: Mapping[TopicPartition, int],
        touched: Collection[TopicPartition] = (),
    ) -> dict[TopicPartition, int]:
        if not self._usable:
            raise LogError(f'an earlier transaction of "{self._id}" did not end')
        if not self._patient and _rationed(self._cluster):
            self._usable = False
            await self._lengthen_timeout()
            self._usable = True
        encoded = self._sender.encode(records)
        if not (places := [*encoded, *touched]) and not offsets:
            return {}
        self._usable = False
        if places:
            await self._cluster.persist(partial(self._add_partitions, places))
        ends, _ = await together([self._sender.send(encoded), self._send_offsets(group, offsets)])
        # Never sent twice unanswered: the first might arrive late, and commit half of the next transaction.
        end = transaction.EndTxnRequest(*self._who, True)
        await self._cluster.persist(partial(_ask, self._cluster, self._id, end), unless_unanswered=True)
        self._usable = True
        return dict(ends)

    def _become(self, producer: Producer) -> None:
        self._who = self._id, *producer
        self._sender = Sender(self._cluster, self._largest, self._id, producer)

    async def _lengthen_timeout(self) -> None:
        """A timeout is set with an epoch. This asks for the next one in a way that cannot fence a later writer."""
        self._patient = True
        offered, _ = await self._cluster.versions()
        if NextEpochRequest.is_in(offered):
            id, *old = self._who
            new = await _init(self._cluster, self._id, partial(NextEpochRequest, id, *old), _THROTTLED_TIMEOUT_MS)
            if new != (self._who[1], self._who[2] + 1):
                raise LogError(f'another worker may have taken over the transactional id "{id}"')
            self._become(new)

    async def _add_partitions(self, places: Collection[TopicPartition]) -> None:
        request = transaction.AddPartitionsToTxnRequest(*self._who, numbers_by_topic(places))
        address = await self._cluster.coordinator(TRANSACTION, self._id)
        # Where the records will go, so that a quota's wait is over before the transaction's time begins.
        answers = by_place((await self._cluster.send(address, request, _channel(self._id))).errors)
        codes = [(code, place.topic) for place, (code,) in answers.items()]
        for code, topic in sorted(codes, key=lambda pair: pair[0] == NOT_ATTEMPTED):
            check(code, "Write", f'transactional id "{self._id}"' if code == _ID_FORBIDDEN else f'topic "{topic}"')
        check_whole(places, answers)

    async def _send_offsets(self, group: str, offsets: Mapping[TopicPartition, int]) -> None:
        if not offsets:
            return
        cluster, (id, *producer) = self._cluster, self._who
        topics = by_topic((place, (offset, OURS)) for place, offset in offsets.items())

        async def send() -> None:
            request = transaction.TxnOffsetCommitRequest(id, group, *producer, topics)
            address = await cluster.coordinator(GROUP, group)
            answers = by_place((await cluster.send(address, request, _coordination(cluster, id))).errors)
            for place, (code,) in answers.items():
                about_topic = code in (_TOPIC_FORBIDDEN, UNKNOWN_TOPIC)
                check(code, "Read", f'topic "{place.topic}"' if about_topic else f'group "{group}"')
            check_whole(offsets, answers)

        add = transaction.AddOffsetsToTxnRequest(*self._who, group)
        await cluster.persist(partial(_ask, cluster, self._id, add, group))
        await cluster.persist(send)


def _channel(id: str | None) -> int:
    """Writers share a few connections. Their ids end in the partition's number, so neighbours get different ones."""
    return -1 if id is None else sum(id[-3:].encode()) % _CHANNELS


def _rationed(cluster: Cluster) -> bool:
    return ProduceRequest.API_KEY in cluster.throttled


def _coordination(cluster: Cluster, id: str) -> Hashable:
    """Records that a quota has let in should not stay hidden while it holds the next ones back."""
    return ("coordination", _channel(id)) if _rationed(cluster) else _channel(id)


async def _init(cluster: Cluster, id: str, request: Callable[[int], Any], timeout: int) -> Producer:
    """With this transaction timeout, or as much of it as the broker's transaction.max.timeout.ms allows."""

    async def ask() -> Producer:
        nonlocal timeout
        address = await cluster.coordinator(TRANSACTION, id)
        response = await cluster.send(address, request(timeout), _coordination(cluster, id))
        if response.error_code == _TIMEOUT_TOO_LONG and timeout > 1000:
            timeout //= 2
            return await ask()
        check(response.error_code, "Write", f'transactional id "{id}"')
        return Producer(response.producer_id, response.producer_epoch)

    return await cluster.persist(ask)


async def _ask(cluster: Cluster, id: str, request: Any, group: str = "") -> Any:
    response = await cluster.send(await cluster.coordinator(TRANSACTION, id), request, _coordination(cluster, id))
    if response.error_code == _GROUP_FORBIDDEN:
        check(response.error_code, "Read", f'group "{group}"')
    check(response.error_code, "Write", f'transactional id "{id}"')
    return response


async def together(works: Iterable[Awaitable[Any]]) -> list[Any]:
    """As `asyncio.gather`, but nothing is still running when an error is raised."""
    works = list(works)
    if len(works) == 1:
        return [await works[0]]
    results = await asyncio.gather(*works, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results
