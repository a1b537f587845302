"""Quix Streams, exactly once. A batching sink writes the rows at each checkpoint, before its offsets commit."""

import sys

import job
from quixstreams import Application, State, message_context
from quixstreams.sinks import BatchingSink, SinkBatch

broker, name, topic, audit_topic, database = sys.argv[1:]


class SqliteSink(BatchingSink):
    def __init__(self) -> None:
        super().__init__()
        self._connection = job.connect(database)

    def write(self, batch: SinkBatch) -> None:
        job.upsert(self._connection, (item.value["order"] for item in batch))


def judge(event: dict, state: State) -> None:
    """State is kept for each Kafka key, the order's id, which all copies of an event share."""
    event["new"] = not state.exists(event["event_id"])
    if event["new"]:
        state.set(event["event_id"], 1)


def audit_record(event: dict) -> dict:
    context = message_context()
    return job.audit_record(name, event["event_id"], event["new"], topic, context.partition, context.offset)


def main() -> None:
    app = Application(
        broker_address=broker,
        consumer_group=name,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=1.0,
        producer_extra_config={"linger.ms": 50, "batch.size": 500_000},
        consumer_extra_config={"fetch.queue.backoff.ms": 10},
        loglevel="WARNING",
    )
    events = app.dataframe(app.topic(topic)).update(judge, stateful=True)
    events.filter(lambda event: event["new"]).sink(SqliteSink())
    events.apply(audit_record).to_topic(app.topic(audit_topic))
    app.run()


if __name__ == "__main__":
    main()
