"""Kafka consumers whose effects must not repeat."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from semel.core.errors import ConfigError as ConfigError
    from semel.core.errors import SemelError as SemelError
    from semel.core.event import Event as Event
    from semel.core.signals import Hold as Hold
    from semel.core.signals import Reject as Reject
    from semel.core.signals import Retry as Retry
    from semel.core.signals import Skip as Skip
    from semel.core.signals import Unavailable as Unavailable
    from semel.kafka.app import App as App
    from semel.pipeline.pipeline import Pipeline as Pipeline
    from semel.pipeline.resources import Resource as Resource

# Imported on first use: Faust alone takes over a second, which `semel --help` should not pay.
_HOMES = {
    "App": "kafka.app",
    "Pipeline": "pipeline.pipeline",
    "Resource": "pipeline.resources",
    "Event": "core.event",
    "Retry": "core.signals",
    "Unavailable": "core.signals",
    "Reject": "core.signals",
    "Skip": "core.signals",
    "Hold": "core.signals",
    "SemelError": "core.errors",
    "ConfigError": "core.errors",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'semel' has no attribute {name!r}")
        return getattr(import_module(f"semel.{_HOMES[name]}"), name)
