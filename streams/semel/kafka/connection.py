"""Reach an app's Kafka, starting the embedded one if that is what it uses."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from semel.broker import Broker
from semel.core.errors import ConfigError, SemelError
from semel.core.settings import Settings
from semel.kafka.cluster import Cluster
from semel.kafka.log import KafkaLog
from semel.kafka.refusals import Passing, TurnedAway
from semel.log import LogError

EMBEDDED = "embedded"


def servers(broker: str | list[str]) -> str:
    """The `broker` option as `"host:port,host:port"`, or `"embedded"`."""
    names = re.split(r"[,;\s]+", broker.strip()) if isinstance(broker, str) else broker
    names = [re.sub(r"^(?i:kafka|aiokafka|plaintext)://", "", name) for name in names]
    if names == [EMBEDDED]:
        return EMBEDDED
    matches = [re.fullmatch(r"([\w.-]+|\[[\w:.]+\])(?::(\d{1,5}))?", name) for name in names]
    if not names or not all(match and int(match[2] or 1) < 65536 for match in matches):
        raise ConfigError('broker: write "host:port", several of those with commas between, or "embedded".')
    return ",".join(f"{match[1]}:{match[2] or 9092}" for match in matches if match)


def address(settings: Settings) -> str:
    return _embedded(settings).address if settings.broker == EMBEDDED else settings.broker


@asynccontextmanager
async def connect(settings: Settings) -> AsyncIterator[KafkaLog]:
    async with AsyncExitStack() as stack:
        if settings.broker == EMBEDDED:
            await stack.enter_async_context(_running(_embedded(settings)))
        log = KafkaLog(Cluster(address(settings), settings.kafka))
        stack.callback(log.close)
        try:
            await log.cluster.topics([])
        except TurnedAway as error:
            raise ConfigError(f"{error}.") from None
        except LogError as error:
            # A port that wants a login accepts the connection, and hangs up at the first question.
            if isinstance(error, Passing) and error.code is None and not (settings.kafka and settings.kafka.sasl):
                raise SemelError(f"{error}. If it asks for a login, set kafka.sasl.") from None
            raise SemelError(f"{error}. Check `broker`, and that Kafka is running.") from None
        yield log


def _embedded(settings: Settings) -> Broker:
    return Broker(settings.data_dir / "broker")


@asynccontextmanager
async def _running(broker: Broker) -> AsyncIterator[None]:
    """Processes share one embedded broker. When the one that started it ends, another starts it again."""
    leaving = asyncio.Event()

    async def keep_up() -> None:
        while not leaving.is_set():
            try:
                await asyncio.wait_for(leaving.wait(), 1)
            except TimeoutError:
                await asyncio.to_thread(broker.start)

    try:
        await asyncio.to_thread(broker.start)
        keeper = asyncio.create_task(keep_up())
        try:
            yield
        finally:
            leaving.set()
            await keeper
    finally:
        await asyncio.to_thread(broker.stop)
