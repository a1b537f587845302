"""Faust's consumer, which keeps the group membership and feeds plain agents. It never fetches for a pipeline."""

import asyncio
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from aiokafka import TopicPartition
from aiokafka.client import ConnectionGroup
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import KafkaError, for_code
from aiokafka.protocol.api import Request, RequestStruct
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.group import HeartbeatRequest, HeartbeatResponse_v1, SyncGroupRequest
from aiokafka.protocol.types import Int32, Schema, String
from faust.transport.drivers import aiokafka as driver
from faust.types import TP
from mode.threads import WorkerThread
from yarl import URL

from semel.core.errors import ConfigError
from semel.kafka.assignor import Assignor
from semel.kafka.cluster import Cluster
from semel.kafka.connection import address
from semel.kafka.creating import Creator
from semel.kafka.refusals import GRANT, REBALANCING
from semel.kafka.versions import FOR_A_WORKER, require, require_static_membership

_LEAVE = 2.0
#: The coordinator's answers, by error code, that joining again would not change.
_REFUSALS = {
    23: 'the group "{group}" has members that are not semel workers. Stop them, or give the app another name.',
    26: "session_timeout: Kafka refuses it. Choose one from the broker's group.min.session.timeout.ms (6s by default, "
    "1s on the embedded broker) to its group.max.session.timeout.ms (30m by default).",
    30: 'Kafka does not allow Read on the group "{group}". ' + GRANT,
    82: 'another worker has taken the place of this one in the group "{group}". Give each its own `instance`.',
}


class _HeartbeatV3(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 12, 3, HeartbeatResponse_v1
    SCHEMA = Schema(("group", String()), ("generation", Int32), ("member", String()), ("instance", String()))


class _StaticHeartbeatRequest(Request[_HeartbeatV3]):  # type: ignore[misc]
    """aiokafka's names no instance, so two workers with the same one would throw each other out for ever."""

    API_KEY = 12

    def __init__(self, *fields: object) -> None:
        self._fields = fields

    def build(self, version: Any) -> Any:
        return version(*self._fields)


class _Daemon(WorkerThread):
    """When stopping is given up on, this thread must not keep the process alive."""

    def start(self) -> None:
        self.daemon = True
        super().start()


class _Thread(driver.AIOKafkaConsumerThread):
    Worker = _Daemon
    app: Any

    @property
    def membership(self) -> tuple[int, str]:
        coordinator = self._ensure_consumer()._coordinator
        return coordinator.generation, coordinator.member_id

    def _create_worker_consumer(self, transport: Any) -> Any:
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"  # a plain agent must not see what `emit` aborted
        consumer._retry_backoff_ms = 200
        return consumer

    async def on_start(self) -> None:
        await super().on_start()
        coordinator = self._ensure_consumer()._coordinator
        send, instance = coordinator._send_req, self.app.conf.consumer_group_instance_id

        async def checked_send(request: Any) -> Any:
            if instance and isinstance(request, HeartbeatRequest):
                request = _StaticHeartbeatRequest(coordinator.group_id, *self.membership, instance)
            response = await send(request)
            code = getattr(response, "error_code", 0)
            if code in _REFUSALS:
                await self._give_up(code)
            # aiokafka reads a restarting coordinator's answer as "no offsets", and would start again from 0.
            if code and isinstance(request, OffsetFetchRequest):
                coordinator.coordinator_dead()
                raise for_code(code)()
            if instance and not code and isinstance(request, SyncGroupRequest) and self._is_outdated(response):
                response.error_code = REBALANCING
            return response

        async def join_again(error: KafkaError) -> None:
            # aiokafka would stand still until a poll took the error, and only plain agents poll.
            if (code := getattr(error, "errno", 0)) in _REFUSALS:
                await self._give_up(code)
            self.log.warning("Joining the group again, after %r.", error)
            await asyncio.sleep(1)
            coordinator.request_rejoin()

        coordinator._send_req, coordinator._push_error_to_user = checked_send, join_again

    async def on_thread_stop(self) -> None:
        """Leave the group at once. aiokafka would wait out a rebalance, or an absent broker."""
        if self._consumer is None or (coordinator := self._consumer._coordinator) is None:
            return await super().on_thread_stop()
        client = self._consumer._client
        # If a request of theirs failed as the connection closes, aiokafka would forget the coordinator.
        tasks = [coordinator._coordination_task, coordinator._heartbeat_task, coordinator._commit_refresh_task]
        if cancelled := [task for task in tasks if task and task.cancel()]:
            await asyncio.wait(cancelled, timeout=_LEAVE)
        # A farewell would queue behind a join that has no answer yet, and is said only in a generation.
        if connection := client._conns.pop((coordinator.coordinator_id, ConnectionGroup.COORDINATION), None):
            connection.close()
        if coordinator.member_id:
            coordinator.generation = max(coordinator.generation, 1)
        stopping = asyncio.ensure_future(super().on_thread_stop())
        await asyncio.wait([stopping], timeout=_LEAVE)
        if not stopping.done():
            stopping.cancel()
            await client.close()
        return None

    def _stopped_set(self) -> None:
        try:
            super()._stopped_set()
        except RuntimeError:  # after a crash the thread may have ended already, and closed its loop
            self._stopped.set()

    def _is_outdated(self, synced: Any) -> bool:
        assignor, topics = self.app.assignor, self._ensure_consumer().subscription()
        return isinstance(assignor, Assignor) and assignor.rejects(synced.member_assignment, topics)

    async def _give_up(self, code: int) -> None:
        error = ConfigError(_REFUSALS[code].format(group=self.app.conf.id))
        asyncio.run_coroutine_threadsafe(self.app.crash(error), self.parent_loop)
        await asyncio.Future()  # stopping cancels it

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        consumer = self._ensure_consumer()
        for tp in assigned - self._plain(assigned):
            consumer.seek(TopicPartition(*tp), 0)  # any position keeps it from asking the broker for one
            consumer.pause(TopicPartition(*tp))
        # Faust resumes these before it seeks them, so an agent would get twice what is fetched in between.
        consumer.pause(*self._sources(assigned))
        await super().on_partitions_assigned(assigned, generation_id)

    async def _fetch_records(
        self, consumer: Any, active_partitions: set[TP], timeout: float | None = None, max_records: int | None = None
    ) -> Any:
        """A rebalance empties the set under a poll. aiokafka takes that for all partitions, and Faust drops them."""
        records = dict(await super()._fetch_records(consumer, active_partitions, timeout, max_records))
        for tp in records.keys() - active_partitions if active_partitions is not None else ():
            consumer.seek(tp, records.pop(tp)[0].offset)
        return records

    def rejoin(self) -> None:
        self._ensure_consumer()._coordinator.request_rejoin()

    def resume_sources(self) -> None:
        consumer = self._ensure_consumer()
        consumer.resume(*self._sources(self.assignment()))

    async def seek_to_committed(self) -> Mapping[TP, int]:
        plain = [TopicPartition(*tp) for tp in self._plain(self.assignment())]
        return dict(await self.call_thread(self._ensure_consumer().seek_to_committed, *plain)) if plain else {}

    def verify_event_path(self, now: float, tp: TP) -> None:
        if self._plain({tp}):
            super().verify_event_path(now, tp)

    def close(self) -> None:
        """Faust's closes the client under a rebalance, which can leave a ghost member. Stopping closes it too."""

    def _plain(self, tps: set[TP]) -> set[TP]:
        ledgers = self.app.tables.ledger_topics
        return {tp for tp in tps if tp.topic not in ledgers}

    def _sources(self, tps: set[TP]) -> list[TopicPartition]:
        return [TopicPartition(*tp) for tp in tps if tp.topic not in self.app.tables.changelog_topics]


class Consumer(driver.Consumer):
    _thread: _Thread

    @property
    def membership(self) -> tuple[int, str]:
        """The generation and this worker's member id."""
        return self._thread.membership

    def rejoin(self) -> None:
        """Begin a rebalance."""
        self._thread.thread_loop.call_soon_threadsafe(self._thread.rejoin)

    def resume_sources(self) -> None:
        """Let plain agents' partitions be fetched. Each assignment pauses them."""
        self._thread.thread_loop.call_soon_threadsafe(self._thread.resume_sources)

    async def on_start(self) -> None:
        app: Any = self.app
        if app.engine.worker is not None:
            offered, broker = await app.engine.kafka.cluster.versions()
            require(offered, FOR_A_WORKER, broker)
            if app.conf.consumer_group_instance_id:
                require_static_membership(offered, broker)
            # aiokafka passes over a topic that it may not see, and its agent would wait for ever.
            await app.engine.kafka.topics({*app.plain_topics, *filter(None, [app.leader_topic])})
        await super().on_start()

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def _wait_next_records(self, timeout: float) -> Any:
        records, active = await super()._wait_next_records(timeout)
        if not active:
            # With no plain agent there is nothing to poll, and aiokafka would take that for a hang and leave.
            with self._thread._ensure_consumer()._subscription.fetch_context():
                pass
        return records, active


class Transport(driver.Transport):
    Consumer = Consumer
    app: Any

    @property
    def url(self) -> list[URL]:
        """Found when it is needed. Faust makes its transport as an app loads, before an embedded broker has a port."""
        return [URL(f"kafka://{server}") for server in address(self.app.settings).split(",")]

    @url.setter
    def url(self, _: list[URL]) -> None:
        pass

    async def _create_topic(
        self, owner: Any, client: Any, topic: str, partitions: int, replication: int, **kwargs: Any
    ) -> None:
        """As semel's own are made, so that it fits a small cluster and is not left short by a broker that is down."""
        if topic in client.cluster.topics():
            return
        settings = self.app.settings
        config = self._topic_config(*map(kwargs.get, ["retention", "compacting", "deleting"]))
        wanted = {name: str(value) for name, value in {**config, **(kwargs.get("config") or {})}.items()}
        exactly = replication if settings.replicas or replication < 0 else None  # -1 is the broker's default
        with closing(Cluster(address(settings), settings.kafka)) as cluster:
            await Creator(cluster, replication).create(topic, partitions, exactly, wanted)


_contains_abort_marker = PartitionRecords._contains_abort_marker


def _is_abort_marker(records: Any, batch: Any) -> bool:
    try:
        return bool(_contains_abort_marker(records, batch))
    except KafkaError:
        return False  # the log cleaner has emptied the batch; unpatched, the consumer would stop here for ever


PartitionRecords._contains_abort_marker = _is_abort_marker
