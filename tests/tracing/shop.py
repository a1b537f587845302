"""The app that real workers run. A worker with STUCK set gets no event past its first step."""

import atexit
import os
import sys

import semel
from semel_processors import Emit, HttpPost

name = os.environ["NAME"]
app = semel.App(name, broker=os.environ["BROKER"], partitions=1, session_timeout=os.environ["SESSION"])
orders = app.pipeline("orders", topic=name, key="id", order_by="who", remember="1d", start="earliest")


@orders.idempotent("check", attempts=1000)
def check(event):
    if os.environ.get("STUCK"):
        raise semel.Retry(f"not now, {event.value['who']}")


orders.step("post", HttpPost(os.environ["URL"] + "/{who}", key_window="1d"))
orders.step("tell", Emit(f"{name}-out"))

if os.environ.get("OWN_PROVIDER"):

    @app.resource
    async def provider():
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        own = TracerProvider(resource=Resource({"service.name": "own"}), shutdown_on_exit=False)
        own.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        trace.set_tracer_provider(own)
        yield own


atexit.register(lambda: print("imported:", "opentelemetry" in sys.modules))
