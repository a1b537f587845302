"""An OpenTelemetry collector that counts the spans it is sent over HTTP."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from semel.broker.ports import HOST


class Collector(HTTPServer):
    spans = 0

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.server_port}"


class _Export(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.spans += sum(len(scope.spans) for each in request.resource_spans for scope in each.scope_spans)
        self.send_response_only(200)
        self.end_headers()


@contextmanager
def collecting() -> Iterator[Collector]:
    with Collector((HOST, 0), _Export) as collector:
        threading.Thread(target=collector.serve_forever).start()
        try:
            yield collector
        finally:
            collector.shutdown()
