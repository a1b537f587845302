"""A plain Faust agent with a RocksDB table.

It runs at least once, Faust's default, and writes its rows each second whether or not their offsets have been
committed. So it promises less than the others do, and pays for no transaction.
"""

import sys

import faust
import job
import orjson

broker, name, topic, audit_topic, database = sys.argv[1:]

app = faust.App(
    name,
    broker=f"kafka://{broker}",
    store="rocksdb://",
    topic_partitions=8,
    web_enabled=False,
    producer_linger=0.05,
    producer_max_batch_size=500_000,
    broker_max_poll_records=2000,
    stream_buffer_maxsize=16384,
)
orders = app.topic(topic, key_type=bytes, value_type=bytes, key_serializer="raw", value_serializer="raw")
audit = app.topic(audit_topic, value_type=bytes, value_serializer="raw")
seen = app.Table("seen", key_type=str, value_type=int, partitions=8)
connection = job.connect(database)
rows = []


@app.agent(orders)
async def deduplicate(stream):
    async for event in stream.events():
        value, message = orjson.loads(event.value), event.message
        id = value["event_id"]
        if new := id not in seen:
            seen[id] = int(message.timestamp)
            rows.append(value["order"])
        record = job.audit_record(name, id, new, topic, message.partition, message.offset)
        await audit.send(value=orjson.dumps(record), partition=message.partition)


@app.timer(1.0)
async def write_rows():
    job.upsert(connection, rows)
    rows.clear()


if __name__ == "__main__":
    sys.argv[1:] = ["worker", "--without-web", "--loglevel=warn"]
    app.main()
