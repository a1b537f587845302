"""OpenTelemetry. This module alone is imported while tracing is off, and it imports none of that."""

import asyncio
import logging
import os
import sys
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from semel.tracing.tracer import Tracer

logger = logging.getLogger("semel")

#: How many seconds a stop waits for the collector.
_FLUSH = 3.0


def start(app: str) -> None:
    """Export spans if the environment asks for that. Call it once the user's code could have set up a provider."""
    if not (exporters := _asked_for()) or _has_provider():
        return
    try:
        from semel.tracing.provider import install

        install(app, exporters)
    except ImportError:
        logger.warning(
            "The OTEL_ variables ask for tracing, which is off without the `opentelemetry` extra. "
            "Run: pip install 'semel[opentelemetry]', or set OTEL_TRACES_EXPORTER=none."
        )
    except Exception as error:  # a platform may have set the variables, and events matter more than their spans
        logger.warning("Tracing is off, as the OTEL_ variables cannot be followed: %s", error)


def tracer_for(pipeline: str, group: str) -> "Tracer | None":
    """None while tracing is off."""
    if not _has_provider():
        return None
    try:
        from semel.tracing.tracer import Tracer

        return Tracer(pipeline, group)
    except Exception as error:
        logger.warning('Pipeline "%s" is not traced: %s', pipeline, error)
        return None


async def flush() -> None:
    """The SDK's own flush heeds no timeout, so it runs on a thread that does not hold up the exit."""
    if not _has_provider():
        return
    from opentelemetry.trace import get_tracer_provider

    thread = threading.Thread(target=getattr(get_tracer_provider(), "force_flush", None), daemon=True)
    thread.start()
    await asyncio.to_thread(thread.join, _FLUSH)
    if thread.is_alive():
        logger.warning("The collector has not taken the last spans within %gs, so they may be lost.", _FLUSH)


def _asked_for() -> list[str]:
    """The names of the exporters."""
    endpoint = os.getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or os.getenv("OTEL_EXPORTER_OTLP_ENDPOINT")
    names = os.getenv("OTEL_TRACES_EXPORTER", "").strip().lower() or ("otlp" if endpoint else "")
    return [] if _disabled() else [name for name in map(str.strip, names.split(",")) if name not in ("", "none")]


def _disabled() -> bool:
    return os.getenv("OTEL_SDK_DISABLED", "").strip().lower() == "true"


def _has_provider() -> bool:
    if (api := sys.modules.get("opentelemetry.trace")) is None or _disabled():
        return False
    return not isinstance(api.get_tracer_provider(), api.ProxyTracerProvider | api.NoOpTracerProvider)
