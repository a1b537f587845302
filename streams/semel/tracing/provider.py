"""Set up the SDK for a program that has not. It reads its own variables, but leaves the choice of exporter to us."""

import logging
import os
from importlib import import_module
from importlib.metadata import entry_points

from opentelemetry import trace
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

from semel.core.errors import ConfigError
from semel.core.secrets import secret

logger = logging.getLogger("semel")

_PROTOCOLS = {"grpc": "otlp_proto_grpc", "http/protobuf": "otlp_proto_http"}


def install(app: str, names: list[str]) -> None:
    if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return  # the program has chosen to trace nothing
    import_module("opentelemetry.propagate")  # which refuses a wrong OTEL_PROPAGATORS
    for header in _otlp("HEADERS").split(","):
        secret(header.strip())  # the exporter logs one that it cannot parse
    exporters = [_exporter(name) for name in names]
    resource = Resource.create()
    if str(resource.attributes.get(SERVICE_NAME)).startswith("unknown_service"):
        resource = resource.merge(Resource({SERVICE_NAME: app}))
    # Its shutdown would wait half a minute for a collector that is away.
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    for exporter in exporters:
        provider.add_span_processor(BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    logger.info('Spans go to %s, as the service "%s".', " and ".join(names), resource.attributes[SERVICE_NAME])


def protocol() -> str:
    """The specification's default is HTTP, and that of Python's own launcher is gRPC. The port tells which is meant."""
    usual = "grpc" if _otlp("ENDPOINT").rstrip("/").endswith(":4317") else "http/protobuf"
    if (chosen := _otlp("PROTOCOL").lower() or usual) not in _PROTOCOLS:
        raise ConfigError(f'the protocol "{chosen}" is not one of: {", ".join(_PROTOCOLS)}.')
    return chosen


def _exporter(name: str) -> SpanExporter:
    name = _PROTOCOLS[protocol()] if name == "otlp" else name
    for found in entry_points(group="opentelemetry_traces_exporter", name=name):
        exporter: SpanExporter = found.load()()
        return exporter
    if name in _PROTOCOLS.values():
        raise ImportError(name)
    raise ConfigError(f'there is no exporter "{name}". Install its package, or correct OTEL_TRACES_EXPORTER.')


def _otlp(option: str) -> str:
    return (os.getenv(f"OTEL_EXPORTER_OTLP_TRACES_{option}") or os.getenv(f"OTEL_EXPORTER_OTLP_{option}", "")).strip()
