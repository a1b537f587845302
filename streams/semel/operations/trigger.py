"""Fire a pipeline's schedule by hand."""

from semel.core.errors import ConfigError, Invalid, SemelError
from semel.core.settings import Settings
from semel.log import Log, LogError
from semel.pipeline.pipeline import Pipeline
from semel.sources.cron import Cron, tick
from semel.sources.publisher import Publisher


def check_scheduled(pipeline: Pipeline) -> None:
    if not isinstance(pipeline.source, Cron):
        raise ConfigError(f'pipeline "{pipeline.name}" has no cron source. `semel send` publishes events to it.')


async def trigger(
    log: Log, settings: Settings, pipeline: Pipeline, at: float, by: str, reason: str | None = None
) -> bytes:
    """Publish a tick for the instant `at`, and return it. The pipeline's key decides whether it runs."""
    check_scheduled(pipeline)
    publisher, value = Publisher(settings, pipeline, log), tick(at, by, reason)
    try:
        await publisher.ready()
        record = publisher.record(value, strict=True)
    except (LogError, Invalid) as error:
        raise SemelError(f"{str(error).rstrip('.')}. Nothing was sent.") from None
    try:
        await publisher.send([record])
    except LogError as error:
        raise SemelError(f"{error}. The tick may have been sent. `semel audit` shows whether it was.") from None
    return value
