"""What a repartition asks of a cluster beyond its `Log`."""

from aiokafka.protocol.admin import CreateTopicsRequest, DeleteRecordsRequest

from semel.core.errors import ConfigError
from semel.kafka import refusals
from semel.kafka.cluster import by_place
from semel.kafka.deleting import DeleteRequest, verdicts
from semel.kafka.groups import KafkaSurvey
from semel.kafka.metadata import MetadataRequest, replica_lists
from semel.kafka.refusals import Forbidden, Passing, check
from semel.kafka.versions import Unsupported, require
from semel.log import TopicPartition

_TIMEOUT_MS = 8000
_FORBIDDEN, _DELETION_DISABLED, _UNKNOWN_ID = 29, 73, 100


class KafkaAdmin(KafkaSurvey):
    async def replicas(self, topic: str) -> int | None:
        response = await self._cluster.persist(lambda: self._cluster.send_to_any(MetadataRequest([topic])))
        return min(map(len, replica_lists(response)), default=None)

    async def check_may_remake(self, topic: str) -> None:
        """Kafka has no trial deletion, but deleting no records takes the same right."""
        cluster = self._cluster
        offered, broker = await cluster.versions()
        require(offered, [CreateTopicsRequest.API_KEY, DeleteRequest.API_KEY], broker)

        async def lacking() -> str | None:
            exists = topic in await cluster.topics([topic])
            trial = CreateTopicsRequest([(topic, 1, 1, [], [])], _TIMEOUT_MS, True)
            response = await cluster.send(cluster.control_address, trial, "admin")
            if any(code == _FORBIDDEN for _, code, _ in response.topic_errors):
                return "Create"
            if not exists:
                return None
            nothing = DeleteRecordsRequest([(topic, [(0, 0)])], _TIMEOUT_MS)
            try:
                response = await cluster.send(await cluster.leader(TopicPartition(topic, 0)), nothing, "admin")
            except Unsupported:
                return None
            return "Delete" if any(code == _FORBIDDEN for _, code, *_ in by_place(response.topics).values()) else None

        if right := await cluster.persist(lacking):
            raise _forbidden(right, topic)

    async def delete(self, topic: str, id: str) -> None:
        cluster = self._cluster

        async def ask() -> None:
            found = (await cluster.topics([topic])).get(topic)
            if found is None or found.replaces(id):
                return
            for code, detail in verdicts(
                await cluster.send(cluster.control_address, DeleteRequest(topic, id), "admin")
            ):
                if code == _FORBIDDEN:
                    raise _forbidden("Delete", topic)
                if code in (_DELETION_DISABLED, refusals.BAD_REQUEST, refusals.POLICY):
                    raise ConfigError(
                        f'Kafka refuses to delete the topic "{topic}": {(detail or "deletion is off").rstrip(". ")}. '
                        "A repartition needs delete.topic.enable=true on the brokers."
                    )
                check(
                    0 if code in (refusals.UNKNOWN_TOPIC, _UNKNOWN_ID) else code, "Delete", f'topic "{topic}"', detail
                )
            raise Passing(f'the topic "{topic}" has not gone', -1)

        await cluster.persist(ask)


def _forbidden(right: str, topic: str) -> Forbidden:
    return Forbidden(
        f'Kafka does not allow {right} on the topic "{topic}". A repartition needs a worker\'s rights, and Create, '
        "Delete, Read, Write and DescribeConfigs on the pipeline's own topics. Grant those to this user."
    )
