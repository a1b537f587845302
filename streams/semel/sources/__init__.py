"""Sources: what publishes to a pipeline's topic from outside Kafka. Each is safe on any number of workers."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from semel.sources.cron import Cron as Cron
    from semel.sources.rss import Rss as Rss
    from semel.sources.sql import SqlPoll as SqlPoll
    from semel.sources.webhook import Webhook as Webhook

#: By a source's `type` in TOML, which is also its module's name. Each is imported on first use, with its libraries.
TYPES = {"cron": "Cron", "rss": "Rss", "sql": "SqlPoll", "webhook": "Webhook"}
__all__ = list(TYPES.values())

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, known in TYPES.items():
            if name == known:
                return getattr(import_module(f"semel.sources.{module}"), name)
        raise AttributeError(f"module 'semel.sources' has no attribute {name!r}")
