"""Real workers on real Kafka, which export over the wire."""

import asyncio
import base64
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from semel.broker.ports import HOST
from semel.tracing import provider
from tests.support.ports import free_port
from tests.support.receiver import Receiver
from tests.support.waiting import until
from tests.support.workers import LONG_SESSION

APP = "tests.tracing.shop:app"
TRACE, PRODUCER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
HEADERS = [{"traceparent": f"00-{TRACE}-{PRODUCER}-01"}, {}, {"traceparent": b"\xff00-", "tracestate": "?"}]
#: So that nothing is exported but by the flush at a stop.
AT_THE_END = {"OTEL_BSP_SCHEDULE_DELAY": 3_600_000}


class Span(NamedTuple):
    service: str
    trace: str
    id: str
    parent: str
    links: list[str]
    attributes: dict


def decoded(bodies):
    def plain(attributes):
        return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}

    return [
        Span(
            plain(group.resource.attributes)["service.name"],
            *(each.hex() for each in (span.trace_id, span.span_id, span.parent_span_id)),
            [link.trace_id.hex() for link in span.links],
            plain(span.attributes),
        )
        for body in bodies
        for group in ExportTraceServiceRequest.FromString(body).resource_spans
        for scope in group.scope_spans
        for span in scope.spans
    ]


@pytest.fixture(autouse=True)
def no_settings_of_this_machine(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def otlp():
    with Receiver() as server:
        yield server


@pytest.fixture
def refusing():
    """The URL of a port that is the test's own, and on which nothing listens."""
    with socket.socket() as held:
        held.bind((HOST, 0))
        yield f"http://{HOST}:{held.getsockname()[1]}"


@pytest.fixture
def shop(kafka, name, receiver):
    """The app's environment. Three events wait in its topic."""
    kafka.create(name)
    kafka.create(f"{name}-out")
    events = [{"id": f"PRIVATE-{n}", "who": f"PRIVATE{n}"} for n in range(3)]
    kafka.produce(name, events, key="PRIVATE", headers=lambda n, _: HEADERS[n])
    return {"NAME": name, "BROKER": kafka.address, "URL": receiver.url, "SESSION": LONG_SESSION}


def through_a_kill(shop, kafka, receiver, workers, settings, bodies):
    def checks():
        spans = [span for span in decoded(bodies()) if span.attributes["semel.step"] == "check"]
        return [[span for span in spans if span.attributes["messaging.kafka.offset"] == n] for n in range(3)]

    name, env = shop["NAME"], shop | settings
    first = workers(APP, env=env | {"STUCK": 1, "SESSION": "3s", "OTEL_BSP_SCHEDULE_DELAY": 20})
    until(lambda: all(len(each) > 1 for each in checks()))
    until(lambda: len({each["key"][0] for each in kafka.json(f"{name}-audit") if "not now" in str(each)}) == 3)
    first.kill()
    shutil.rmtree(workers.directory / ".semel")
    assert workers(APP, "--until-idle", env=env | AT_THE_END).wait() == 0

    spans, traces = decoded(bodies()), [each[0].trace for each in checks()]
    assert traces[0] == TRACE and len(set(traces)) == 3
    assert {span.service for span in spans} == {name}
    assert not any(b"PRIVATE" in body for body in bodies())
    requests = {request.path: request.headers["traceparent"] for request in receiver.requests}
    emitted = {record.json["who"]: record.headers["traceparent"].decode() for record in kafka.read(f"{name}-out")}
    assert len(receiver.requests) == len(emitted) == 3
    told = [span for span in spans if span.attributes["semel.step"] == "tell"]
    for n, (trace, attempts) in enumerate(zip(traces, checks(), strict=True)):
        assert {(span.trace, span.parent) for span in attempts} == {(trace, "" if n else PRODUCER)}
        assert [span.attributes["semel.outcome"] for span in attempts] == ["retry"] * (len(attempts) - 1) + ["done"]
        assert attempts[-1].attributes["semel.attempt"] > 1  # so it came from `open`
        [post] = [span for span in spans if span.trace == trace and span.attributes["semel.step"] == "post"]
        assert requests[f"/PRIVATE{n}"].startswith(f"00-{trace}-{post.id}-")
        assert emitted[f"PRIVATE{n}"].startswith(f"00-{trace}-")
        assert any(trace in (span.trace, *span.links) for span in told)


def test_an_events_attempts_are_in_one_trace_through_a_kill(shop, kafka, receiver, workers, otlp):
    settings = {"OTEL_EXPORTER_OTLP_ENDPOINT": otlp.url}
    through_a_kill(shop, kafka, receiver, workers, settings, lambda: [each.body for each in otlp.requests])
    assert {each.path for each in otlp.requests} == {"/v1/traces"}


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    go = shutil.which("go") or pytest.skip("the collector is built with Go, which is not installed")
    built = tmp_path_factory.mktemp("collector") / "collector"
    subprocess.run(
        [go, "build", "-buildvcs=false", "-o", built, "."], cwd=Path(__file__).parent / "collector", check=True
    )
    return built


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_the_collector_takes_the_spans(shop, kafka, receiver, workers, collector, tmp_path, protocol):
    addresses, output = {each: f"{HOST}:{free_port()}" for each in ("grpc", "http/protobuf")}, tmp_path / "collected"
    settings = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{addresses[protocol]}", "OTEL_EXPORTER_OTLP_PROTOCOL": protocol}

    def bodies():
        return list(map(base64.b64decode, output.read_text().split("\n")[1:-1]))

    with (
        output.open("w") as file,
        subprocess.Popen([collector, *addresses.values()], stdin=subprocess.PIPE, stdout=file),
    ):
        until(output.read_text)
        through_a_kill(shop, kafka, receiver, workers, settings, bodies)


@pytest.mark.long
@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
@pytest.mark.parametrize("fault", ["away", "silent"])
def test_a_failing_collector_holds_up_neither_events_nor_the_stop(
    shop, kafka, receiver, workers, otlp, refusing, fault, protocol
):
    """The exporter would wait for ten minutes, and the worker gets two."""

    async def never(request):
        await asyncio.Future()

    otlp.respond = never
    more = [{"id": n, "who": n} for n in range(2000)]
    kafka.produce(shop["NAME"], more, headers=lambda n, _: HEADERS[0] | {"tracestate": f"wrong {n}"})
    settings = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": otlp.url if fault == "silent" else refusing,
        "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
        "OTEL_EXPORTER_OTLP_TIMEOUT": 600,
    }
    worker = workers(APP, "--until-idle", env=shop | settings)
    assert worker.wait() == 0
    assert len(receiver.requests) == 2003
    assert "has not taken the last spans" in worker.log and worker.log.count("WARNING") + worker.log.count("ERROR") < 8


@pytest.mark.long
def test_a_provider_of_the_programs_is_used_and_flushed(shop, workers, otlp):
    env = shop | AT_THE_END | {"OTEL_EXPORTER_OTLP_ENDPOINT": otlp.url, "OWN_PROVIDER": 1}
    assert workers(APP, "--until-idle", env=env).wait() == 0
    services = [span.service for span in decoded(each.body for each in otlp.requests)]
    assert len(services) >= 7 and set(services) == {"own"}


@pytest.mark.long
def test_a_worker_that_does_not_trace_imports_none_of_it(shop, receiver, workers):
    worker = workers(APP, "--until-idle", env=shop)
    assert (worker.wait(), len(receiver.requests)) == (0, 3)
    assert "imported: False" in worker.log


@pytest.mark.parametrize(
    ("settings", "chosen"),
    [
        ({"ENDPOINT": "http://collector:4317/"}, "grpc"),
        ({"ENDPOINT": "http://collector:4317", "TRACES_ENDPOINT": "https://collector/v1/traces"}, "http/protobuf"),
        ({"ENDPOINT": "https://collector", "PROTOCOL": "http/protobuf", "TRACES_PROTOCOL": "grpc"}, "grpc"),
    ],
)
def test_the_port_chooses_the_protocol_unless_a_variable_does(monkeypatch, settings, chosen):
    for name, value in settings.items():
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)
    assert provider.protocol() == chosen


START = """
import logging, sys
logging.basicConfig(level="INFO", format="%(message)s")
if sys.argv[1:]:
    sys.modules["opentelemetry"] = None
from semel import tracing
from semel.core.secrets import scrub
tracing.start("shop")
print(tracing.tracer_for("orders", "shop") is not None, bool(sys.modules.get("opentelemetry")), scrub("hunter2"))
"""


def started(otlp, *args, **settings):
    env = os.environ | {f"OTEL_{name}": value.replace("URL", otlp.url) for name, value in settings.items()}
    done = subprocess.run([sys.executable, "-c", START, *args], env=env, capture_output=True, text=True, check=True)
    return done.stdout.split(), done.stderr.splitlines()


@pytest.mark.parametrize(
    "settings",
    [
        {"SERVICE_NAME": "shop"},
        {"EXPORTER_OTLP_ENDPOINT": "URL", "SDK_DISABLED": "True"},
        {"EXPORTER_OTLP_ENDPOINT": "URL", "TRACES_EXPORTER": "none"},
    ],
)
def test_it_is_off_and_not_imported_unless_it_is_asked_for(otlp, settings):
    assert started(otlp, **settings) == (["False", "False", "hunter2"], [])


def test_the_variables_name_the_service_and_a_malformed_header_is_a_secret(otlp):
    settings = {"TRACES_EXPORTER": "otlp,console", "SERVICE_NAME": "till", "EXPORTER_OTLP_HEADERS": "a=b, hunter2"}
    printed, log = started(otlp, EXPORTER_OTLP_TRACES_ENDPOINT="URL", **settings)
    assert (printed, log[-1]) == (["True", "True", "***"], 'Spans go to otlp and console, as the service "till".')


@pytest.mark.parametrize(
    ("args", "settings", "said"),
    [
        (["without the extra"], {}, "pip install 'semel[opentelemetry]'"),
        ([], {"EXPORTER_OTLP_PROTOCOL": "http/json"}, '"http/json" is not one of: grpc, http/protobuf'),
        ([], {"TRACES_EXPORTER": "zipkn"}, 'no exporter "zipkn"'),
        ([], {"PROPAGATORS": "b4"}, "b4 not found"),
    ],
)
def test_variables_that_cannot_be_followed_get_one_warning(otlp, args, settings, said):
    (on, *_), [warning] = started(otlp, *args, EXPORTER_OTLP_ENDPOINT="URL", **settings)
    assert on == "False" and said in warning
