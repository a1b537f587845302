"""The contract between the engine and a source: something that publishes to a pipeline's topic, and no more."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from semel.core.settings import MIB, Settings
from semel.log import Log
from semel.log.configs import LARGEST, TopicConfig

if TYPE_CHECKING:
    from aiohttp.web import RouteDef

    from semel.pipeline.pipeline import Pipeline

#: The settings of the topic in which a source keeps its mark. It has one partition.
MARK_CONFIG = TopicConfig({"cleanup.policy": "compact"}, {"segment.bytes": str(50 * MIB), LARGEST: str(20 * MIB)})


@dataclass(frozen=True)
class Feed:
    """What a source is given on a worker."""

    settings: Settings
    pipeline: Pipeline
    log: Log
    now: Callable[[], float]
    #: Whether this worker should do the polling. At times two think so, and the pipeline drops their repeats.
    leads: Callable[[], bool]


class Source:
    """A constructor checks options and does no I/O; its arguments are the source's TOML options."""

    #: Whether it needs the topic that `mark_topic` names.
    keeps_mark = False
    #: Where it answers on the HTTP port. No two of an app's sources may share one.
    path: str | None = None
    #: Whether this worker has yet to end a poll as the leader. `run --until-idle` waits for that where it leads.
    owes_poll = False

    def fit(self, pipeline: Pipeline) -> None:
        """Raise `ConfigError` if the pipeline's options do not suit this source."""

    async def serve(self, feed: Feed) -> None:
        """Runs on every worker, from its start until it is cancelled."""

    def routes(self, feed: Feed) -> Sequence[RouteDef]:
        """What it answers on the worker's HTTP port."""
        return ()


def mark_topic(settings: Settings, pipeline: Pipeline) -> str:
    """Where a source keeps what must outlast a worker, such as its last tick."""
    return f"{settings.name}-{pipeline.name}-source"
