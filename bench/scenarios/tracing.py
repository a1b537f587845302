"""What OpenTelemetry costs four kinds of step, with a hundredth of the traces sampled and with all."""

import os
from unittest.mock import patch

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from bench.lab import Lab, expect
from bench.orders import Kept
from bench.scenarios.pipelines import measure
from tests.support.receiver import Receiver

RUNS = 3
EVENTS = 100_000
_PIPELINES = ("async", "plain", "batch", "emit")
_SAMPLED = {"off": 0, "hundredth": 0.01, "all": 1}
CONTENDERS = {f"{each}-{name}": (each, share) for each in _PIPELINES for name, share in _SAMPLED.items()}
RATIOS = [("cpu_us_per_event", name, f"{each}-off") for name, (each, share) in CONTENDERS.items() if share]


def run(lab: Lab) -> None:
    orders = Kept(lab.scaled(EVENTS))
    for name in lab.turns(CONTENDERS):
        pipeline, share = CONTENDERS[name]
        with lab.trial() as trial, Receiver() as collector:
            variables = {
                "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
                "OTEL_TRACES_SAMPLER": "parentbased_traceidratio",
                "OTEL_TRACES_SAMPLER_ARG": str(share),
            }
            with patch.dict(os.environ, variables if share else {}):
                figures = measure(trial, pipeline, orders)
        spans = sum(_count_spans(each.body) for each in collector.requests)
        if share == 1:  # a hundredth of a few batches may be none
            expect("whether spans arrived", spans > 0, True)
        lab.record(name, figures | {"spans": spans})


def _count_spans(body: bytes) -> int:
    groups = ExportTraceServiceRequest.FromString(body).resource_spans
    return sum(len(scope.spans) for group in groups for scope in group.scope_spans)
