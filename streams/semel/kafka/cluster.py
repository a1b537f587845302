"""Connections to a cluster's brokers, and knowing which of them to ask.

semel speaks through aiokafka's connections and message types, but not through its producer or consumer: the
producer commits a transaction whose sends failed and retries without a deadline, and one consumer can hold only
one position in a partition, while two pipelines may read the same topic.
"""

import asyncio
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterable
from typing import Any, TypeVar

from aiokafka.conn import collect_hosts, create_conn
from aiokafka.errors import KafkaError
from aiokafka.protocol.coordination import FindCoordinatorRequest

from semel.core.errors import SemelError
from semel.core.security import OAUTHBEARER, Security
from semel.engine.log import LogError, Place, Topic
from semel.kafka import tokens
from semel.kafka.metadata import MetadataRequest
from semel.kafka.refusals import BUSY, UNKNOWN_TOPIC, Passing, TurnedAway, check
from semel.kafka.security import connection_options, objection

T = TypeVar("T")
Address = tuple[str, int]

GROUP, TRANSACTION = 0, 1
#: No request takes longer, with all its retries.
DEADLINE = 15.0
_CONNECT = 4.0


class Cluster:
    def __init__(self, bootstrap: str, security: Security | None = None) -> None:
        self.bootstrap = bootstrap
        self._security = security
        self._options = connection_options(security)
        self._patience = _CONNECT + (tokens.PATIENCE if security and security.sasl == OAUTHBEARER else 0)
        self._seeds: list[Address] = [(host, port) for host, port, _ in collect_hosts(bootstrap)]
        self._connections: dict[tuple[Address, Hashable], Any] = {}
        self._connecting: defaultdict[tuple[Address, Hashable], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._refreshing = asyncio.Lock()
        self._leaders: dict[Place, Address] = {}
        self._coordinators: dict[tuple[int, str], Address] = {}
        self._answering: Address | None = None
        self.brokers: dict[int, Address] = {}
        self.controller = -1

    async def send(self, address: Address, request: Any, channel: Hashable = None) -> Any:
        """One request. A broker answers a connection's requests in turn, so slow ones get a `channel` apart."""
        connection = await self._connection(address, channel)
        try:
            return await connection.send(request)
        except (KafkaError, OSError, TimeoutError) as error:
            connection.close()
            raise Passing(f"Kafka at {_shown(address)} did not answer ({_cause(error)})") from None
        except NotImplementedError:
            raise SemelError(f"Kafka at {_shown(address)} is too old. semel needs 2.8 or later.") from None

    async def send_to_any(self, request: Any) -> Any:
        others = list(self.brokers.values())
        random.shuffle(others)
        failure = Passing(f'"{self.bootstrap}" names no broker')
        for address in dict.fromkeys(filter(None, [self._answering, *others, *self._seeds])):
            try:
                response = await self.send(address, request)
            except Passing as error:
                failure = failure if isinstance(failure, TurnedAway) else error
            else:
                self._answering = address
                return response
        raise failure

    async def persist(self, ask: Callable[[], Awaitable[T]], *, unless_unanswered: bool = False) -> T:
        """Ask until the answer is final, within the deadline."""
        pause, last = 0.001, "Kafka did not answer in time"
        try:
            async with asyncio.timeout(DEADLINE):
                while True:
                    try:
                        return await ask()
                    except Passing as error:
                        if error.code != BUSY:
                            self._leaders, self._coordinators = {}, {}
                            pause = max(pause, 0.025)
                        if unless_unanswered and error.code is None:
                            raise
                        last = str(error)
                    pause = min(2 * pause, 0.5)
                    await asyncio.sleep(pause)
        except TimeoutError:
            raise LogError(last) from None

    async def topics(self, names: Collection[str]) -> dict[str, Topic]:
        """Those of the topics that exist. It also brings their leaders up to date."""
        response = await self.send_to_any(MetadataRequest(names))
        self.brokers = {id: (host, port) for id, host, port, *_ in response.brokers} or self.brokers
        self.controller = response.controller_id
        found = {}
        for code, name, id, _, partitions, *_ in response.topics:
            if code != UNKNOWN_TOPIC:
                check(code, "Describe", f'topic "{name}"')
                found[name] = Topic(id, len(partitions))
                for _, number, leader, *_ in partitions:
                    if leader in self.brokers:
                        self._leaders[Place(name, number)] = self.brokers[leader]
        return found

    async def leader(self, place: Place) -> Address:
        if place not in self._leaders:
            async with self._refreshing:
                if place not in self._leaders and place.topic not in await self.topics([place.topic]):
                    raise Passing(f'the topic "{place.topic}" does not exist', UNKNOWN_TOPIC)
        if place not in self._leaders:
            raise Passing(f"{place} has no leader", UNKNOWN_TOPIC)
        return self._leaders[place]

    async def by_leader(self, places: Iterable[Place]) -> dict[Address, list[Place]]:
        grouped = defaultdict(list)
        for place in places:
            grouped[await self.leader(place)].append(place)
        return grouped

    async def coordinator(self, kind: int, name: str) -> Address:
        if (address := self._coordinators.get((kind, name))) is None:
            response = await self.send_to_any(FindCoordinatorRequest(name, kind))
            right, resource = ("Describe", "group") if kind == GROUP else ("Write", "transactional id")
            check(response.error_code, right, f'{resource} "{name}"')
            address = self._coordinators[kind, name] = response.host, response.port
        return address

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    async def _connection(self, address: Address, channel: Hashable) -> Any:
        key = address, channel
        async with self._connecting[key]:
            connection = self._connections.get(key)
            if connection is not None and connection.connected():
                return connection
            if connection is not None:
                connection.close()
            try:
                async with asyncio.timeout(self._patience):
                    connection = self._connections[key] = await create_conn(
                        *address,
                        client_id="semel",
                        request_timeout_ms=10_000,
                        max_idle_ms=300_000,
                        **self._options,
                    )
            except (KafkaError, OSError, TimeoutError) as error:
                # It has a code because nothing was sent, so any request can be tried again.
                if reason := objection(error, self._security, address[0]):
                    raise TurnedAway(f"Kafka at {_shown(address)} {reason}", -1) from None
                raise Passing(f"Kafka at {_shown(address)} cannot be reached ({_cause(error)})", -1) from None
            return connection


def by_topic(rows: Iterable[tuple[Place, tuple[Any, ...]]]) -> list[tuple[str, list[tuple[Any, ...]]]]:
    """The shape that most requests take: `[(topic, [(partition, *fields)])]`."""
    topics = defaultdict(list)
    for place, fields in rows:
        topics[place.topic].append((place.partition, *fields))
    return list(topics.items())


def _shown(address: Address) -> str:
    return f"{address[0]}:{address[1]}"


def _cause(error: BaseException) -> str:
    if isinstance(error, ConnectionRefusedError):
        return "connection refused"
    if isinstance(error, TimeoutError):
        return "timed out"
    return error.strerror or str(error) if isinstance(error, OSError) else "the connection was closed"
