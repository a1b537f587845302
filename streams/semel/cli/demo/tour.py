"""Put a small shop through repeats, a crash and a rewind, and count the effects where they land."""

import asyncio
import os
import signal
import sqlite3
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, AsyncExitStack, closing, contextmanager
from pathlib import Path

from semel.broker import Broker
from semel.broker.tether import Tethered
from semel.cli.demo.payments import Payments
from semel.cli.demo.tally import Tally
from semel.config import load
from semel.core.errors import SemelError
from semel.core.json import dumps
from semel.kafka.connection import connect
from semel.kafka.groups import GroupInUse, reset_group
from semel.kafka.log import KafkaLog
from semel.log import EARLIEST, LATEST, TopicPartition
from semel.operations.audit import Selection, read_audit
from semel.operations.ledgers import places_of
from semel.operations.send import Sender

ORDERS, TIMES = 1000, 3

_APP = Path(__file__).with_name("shop.toml")
_PATIENCE = 120.0

#: Shows one stage of the tour for as long as it takes.
Narrator = Callable[[str], AbstractContextManager[object]]


async def tour(directory: Path, stage: Narrator) -> Tally:
    orders = [f"order-{number}" for number in range(1, ORDERS + 1)]
    payments = Payments(stall_at=ORDERS // 2)
    with closing(sqlite3.connect(directory / "shop.db")) as database:
        database.execute("CREATE TABLE orders (id TEXT PRIMARY KEY, total INTEGER, counted INTEGER DEFAULT 0)")

    async with AsyncExitStack() as stack:
        with stage("Start Apache Kafka, a SQLite table and a payment service"):
            broker = Broker(directory / "broker")
            stack.callback(broker.kill)
            await asyncio.to_thread(broker.start)
            url = await stack.enter_async_context(payments.serving())
            os.environ.update(DEMO_BROKER=broker.address, DEMO_PAYMENTS=url)
            app = load(_APP)
            log = await stack.enter_async_context(connect(app.settings))

        with stage(f"Send {ORDERS:,} orders, {TIMES} times each"):
            values = (dumps({"id": id, "total": 10 + n % 90}) for n, id in enumerate(orders))
            events = [(None, value, ()) for value in values for _ in range(TIMES)]
            sender = Sender(app.settings, app.pipelines["orders"])
            await sender.prepare(log, sender.survey(events))
            await sender.send(log, events)
            places = await places_of(log, sender.topic)
            sent = sum((await log.offsets(places, LATEST)).values())

        with stage("Start a worker, and SIGKILL it halfway, with charges made but not answered"):
            with _worker(directory) as worker:
                await _watch(worker, directory, until=payments.stalled.is_set)
            payments.resume.set()

        with stage("Let another worker finish"), _worker(directory, "--until-idle") as worker:
            await _watch(worker, directory, until=lambda: worker.process.poll() == 0)
        replays = payments.replays

        with stage("Rewind the topic, and read it all again"):
            await _rewind(log, app.settings.name, places)
            with _worker(directory, "--until-idle") as worker:
                await _watch(worker, directory, until=lambda: worker.process.poll() == 0)

        outcomes = Counter([record["outcome"] async for record in read_audit(log, app.settings, Selection())])

    with closing(sqlite3.connect(directory / "shop.db")) as database:
        rows = database.execute("SELECT id, counted FROM orders").fetchall()
    effects = {
        "SQLite: rows": Counter(id for id, _ in rows),
        "SQLite: increments": Counter(dict(rows)),
        "HTTP: charges": payments.charges,
    }
    return Tally(orders, 2 * sent, outcomes, effects, replays, payments.replays - replays)


@contextmanager
def _worker(directory: Path, *options: str) -> Iterator[Tethered]:
    """A worker process, which gets SIGKILL at the end of the block."""
    command = [sys.executable, "-m", "semel", "-A", str(_APP), "run", "--log-format", "text", *options]
    worker = Tethered(command, directory / "workers.log", cwd=directory)
    try:
        yield worker
    finally:
        worker.end(signal.SIGKILL)


async def _watch(worker: Tethered, directory: Path, until: Callable[[], bool]) -> None:
    time = asyncio.get_running_loop().time
    deadline = time() + _PATIENCE
    while True:
        running = worker.running  # read first: a worker that ends well between the two looks is no failure
        if until():
            return
        if not running or time() > deadline:
            said = (directory / "workers.log").read_text(errors="replace")[-2000:]
            raise SemelError(f"a worker {'is stuck' if running else 'failed'}. The workers' log ends:\n{said}")
        await asyncio.sleep(0.02)


async def _rewind(log: KafkaLog, group: str, places: list[TopicPartition]) -> None:
    offsets = await log.offsets(places, EARLIEST)
    try:
        await reset_group(log, group, offsets)
    except GroupInUse:  # a worker whose goodbye was lost is a member until its session times out
        await asyncio.sleep(5)
        await reset_group(log, group, offsets)
