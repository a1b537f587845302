"""What each kind of call gives a provider that the program has set up."""

import asyncio
import json
import sqlite3
from collections import Counter

import pytest
from aiohttp import web
from opentelemetry import baggage, trace
from opentelemetry.sdk.trace import SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio
from opentelemetry.trace import SpanKind, StatusCode

import semel
from semel.steps import NotYet
from semel.testing import Keyed, Simulation
from semel_processors import Emit, HttpDelete, HttpPost, HttpPut, SqlUpsert
from semel_processors.sql.database import Database
from tests.engine.test_threads import working
from tests.sources.test_webhook import hook, posting
from tests.support.waiting import async_until

PRODUCER = 0xB7AD6B7169203331


def parent(number, flags="01"):
    return f"00-{number:032x}-{PRODUCER:016x}-{flags}"


def traced(number, flags="01", **headers):
    """An event whose trace id is its number."""
    return Keyed(None, {"id": number}, {"traceparent": parent(number, flags), **headers})


def ids(header):
    """The trace, the span and whether it is sampled."""
    _, trace_id, span_id, flags = (int(part, 16) for part in header.split("-"))
    return trace_id, span_id, bool(flags & 1)


def published(sim):
    """Each record's headers, as text."""
    return [{name: value.decode() for name, value in record.headers.items()} for record in sim.published("out")]


def current():
    return trace.get_current_span().get_span_context()


@pytest.fixture
def provide(monkeypatch):
    """Sets a provider up, and returns a function that gives its spans."""

    def provide(*processors, **options):
        provider, exporter = TracerProvider(shutdown_on_exit=False, **options), InMemorySpanExporter()
        for each in SimpleSpanProcessor(exporter), *processors:
            provider.add_span_processor(each)
        monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)  # the public way works once in a process
        return exporter.get_finished_spans

    return provide


@pytest.fixture
def spans(provide):
    return provide()


@pytest.fixture
def app():
    return semel.App("shop", broker="localhost:9", partitions=1)


@pytest.fixture
def orders(app):
    return app.pipeline("orders", topic="in", key="id", remember="1d", start="earliest")


def run(app, *events):
    with Simulation(app, topics=["out"]) as sim:
        sim.send(*events)
        sim.run()
    return sim


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("kind", ["idempotent", "keyed", "unsafe_to_repeat"])
def test_a_call_is_a_child_of_its_producer_and_the_parent_of_what_it_does(app, orders, spans, kind, plain):
    def act(event):
        with trace.get_tracer("own").start_as_current_span("inner") as inner:
            inner.set_attribute("tenant", baggage.get_baggage("tenant"))

    async def awaited(event):
        await asyncio.sleep(1)
        act(event)

    getattr(orders, kind)("act", **({"window": "1d"} if kind == "keyed" else {}))(act if plain else awaited)
    run(app, traced(7, tracestate="a=b", baggage="tenant=t1"))
    inner, call = spans()
    assert (call.name, call.kind, call.status.status_code) == ("act in", SpanKind.CONSUMER, StatusCode.UNSET)
    assert (call.context.trace_id, call.parent.span_id, call.context.trace_state["a"]) == (7, PRODUCER, "b")
    assert [link.context for link in call.links] == [call.parent]
    assert (inner.parent, inner.attributes["tenant"]) == (call.context, "t1")
    assert call.attributes == {
        "messaging.system": "kafka",
        "messaging.operation.type": "process",
        "messaging.operation.name": "act",
        "messaging.consumer.group.name": "shop",
        "messaging.destination.name": "in",
        "messaging.destination.partition.id": "0",
        "messaging.kafka.offset": 0,
        "semel.pipeline": "orders",
        "semel.step": "act",
        "semel.attempt": 1,
        "semel.outcome": "done",
    }


@pytest.mark.parametrize("plain", [False, True])
async def test_no_span_leaks_to_the_next_call_of_a_slot_or_a_thread(spans, plain):
    seen = {}

    def act(event):
        seen[event.source.offset] = current().span_id, baggage.get_baggage("left")
        trace.get_tracer("own").start_as_current_span("never ended").__enter__()
        trace.context_api.attach(baggage.set_baggage("left", "over"))

    async def awaited(event):
        act(event)

    async with working(act if plain else awaited, 200, 5, concurrency=2) as (_, outcomes):
        await async_until(lambda: outcomes()["completed"] == 200)
    calls = [span for span in spans() if span.name == "act in"]
    assert seen == {span.attributes["messaging.kafka.offset"]: (span.context.span_id, None) for span in calls}
    assert len({span.context.trace_id for span in calls if span.parent is None}) == 200


@pytest.mark.parametrize(
    ("error", "outcome", "error_type"),
    [
        (semel.Skip("PRIVATE"), "skip", None),
        (semel.Hold("PRIVATE"), "hold", None),
        (NotYet("PRIVATE"), "not_yet", None),
        (semel.Retry("PRIVATE"), "retry", "Retry"),
        (semel.Unavailable("PRIVATE"), "unavailable", "Unavailable"),
        (semel.Reject("PRIVATE"), "reject", "Reject"),
        (json.JSONDecodeError("PRIVATE", "", 0), "unknown", "json.decoder.JSONDecodeError"),
        (None, "unknown", "TimeoutError"),
    ],
)
def test_a_span_says_how_its_call_ended_and_holds_no_content(app, spans, error, outcome, error_type):
    calls = []

    @app.pipeline("orders", topic="in", key="id", order_by="who", remember="1d", start="earliest").idempotent("act")
    async def act(event):
        calls.append(event)
        if len(calls) == 1:
            raise error or await asyncio.sleep(60)
        return "PRIVATE"

    run(app, Keyed("PRIVATE", {"id": "PRIVATE", "who": "PRIVATE"}, {"note": "PRIVATE"}))
    first = spans()[0]
    assert (first.attributes["semel.outcome"], first.attributes.get("error.type")) == (outcome, error_type)
    assert first.status.status_code == (StatusCode.ERROR if error_type else StatusCode.UNSET)
    assert len(spans()) == len(calls)
    assert not any(span.events or "PRIVATE" in span.to_json() for span in spans())


@pytest.mark.parametrize("header", [None, "00-nonsense", parent(0), "é" * 600, parent(9)])
def test_attempts_and_verify_share_a_trace_through_a_crash(app, orders, spans, header):
    @orders.unsafe_to_repeat("act", verify=lambda event: False)
    async def act(event):
        if event.attempt < 3:
            raise semel.Retry if event.attempt == 1 else ConnectionError

    with Simulation(app) as sim:
        sim.send({"id": 1}, headers={"traceparent": header} if header else None)
        sim.crash("before_call", nth=2, keep_disk=False)
        sim.run()
        assert sim.status(1) == "completed"
        sim.send({"id": 2})
        sim.run()
    traces = [{s.context.trace_id for s in spans() if s.attributes["messaging.kafka.offset"] == n} for n in (0, 1)]
    assert [len(each) for each in traces] == [1, 1] and traces[0] != traces[1]
    assert (traces[0] == {9}) == (header == parent(9))
    assert [(span.name, span.attributes["semel.attempt"]) for span in spans()[-4:]] == [
        ("act in", 1),
        ("act in", 2),
        ("verify act in", 2),
        ("act in", 3),
    ]


def test_an_event_is_sampled_in_all_its_calls_and_what_it_emits_or_in_none(app, orders, provide):
    spans = provide(sampler=ParentBasedTraceIdRatio(0.5))

    @orders.idempotent("act")
    async def act(event):
        if event.attempt == 1:
            raise semel.Retry

    orders.step("tell", Emit("out"))
    sim = run(app, *({"id": n} for n in range(1, 61)), traced(100), traced(101, "00"))
    calls = Counter(span.context.trace_id for span in spans() if span.name == "act in")
    emitted = [ids(headers["traceparent"]) for headers in published(sim)]
    assert len({trace_id for trace_id, _, _ in emitted}) == 62
    assert calls == {trace_id: 2 for trace_id, _, sampled in emitted if sampled}
    assert 5 < len(calls) < 56 and 100 in calls and 101 not in calls


def test_a_batch_step_links_to_its_sampled_events_as_far_as_the_limit(app, orders, provide):
    spans = provide(span_limits=SpanLimits(max_links=5))
    orders.step("tell", Emit("out"))
    sim = run(app, *(traced(n, "01" if n % 2 else "00", tracestate=f"n={n}") for n in range(1, 41)))
    [span] = spans()
    assert (span.name, span.parent, span.attributes["messaging.batch.message_count"]) == ("tell in", None, 40)
    assert [link.attributes["messaging.kafka.offset"] + 1 for link in span.links] == [3, 5, 7, 9, 11]
    assert [link.context.trace_id for link in span.links] == [3, 5, 7, 9, 11]
    assert published(sim) == [
        {"traceparent": parent(n, "01" if n % 2 else "00"), "tracestate": f"n={n}"} for n in range(1, 41)
    ]


@pytest.mark.parametrize("kind", ["idempotent", "unsafe"])
def test_a_batch_function_tells_how_each_event_fared(app, orders, spans, kind):
    inside = []

    @orders.batch("many", kind=kind)
    async def many(events):
        inside.append(current())
        await events[0].publish("out", b"{}")
        return [semel.Retry("PRIVATE") if each.value["id"] == 2 and each.attempt == 1 else None for each in events]

    sim = run(app, traced(1), traced(2), traced(3))
    together, alone = spans()
    assert inside == [together.context, alone.context]
    assert [(link.context.trace_id, link.attributes["semel.outcome"]) for link in together.links] == [
        (1, "done"),
        (2, "retry"),
        (3, "done"),
    ]
    assert "PRIVATE" not in together.to_json()
    assert (alone.context.trace_id, alone.parent.span_id, alone.attributes["semel.attempt"]) == (2, PRODUCER, 2)
    sent = [ids(headers["traceparent"]) for headers in published(sim)]
    assert sent == [(1, PRODUCER, True), (2, alone.context.span_id, True)]


def test_what_a_step_sends_goes_on_from_its_span(app, orders, spans, receiver):
    orders.step("post", HttpPost(receiver.url))
    orders.step("put", HttpPut(receiver.url + "/{id}"))
    orders.step("delete", HttpDelete(receiver.url + "/{id}"))
    orders.step("tell", Emit("out", body=lambda event: {}))
    sim = run(app, traced(7, tracestate="a=b"))
    sent = [each.headers for each in receiver.requests] + published(sim)
    assert [(ids(each["traceparent"]), each["tracestate"]) for each in sent] == [
        ((7, span.context.span_id, True), "a=b") for span in spans()
    ]
    assert len(sent) == 4


def test_a_header_of_the_users_stands_and_gets_no_state_of_another_trace(app, orders, spans, receiver):
    own = {"TraceParent": parent(99)}
    orders.step("post", HttpPost(receiver.url, headers=own))
    orders.step("tell", Emit("out", headers=own))

    @orders.idempotent("publish")
    async def publish(event):
        await event.publish("out", b"{}", headers=[("TraceParent", parent(99).encode())])

    sim = run(app, traced(7, tracestate="a=b"))
    [request] = receiver.requests
    assert (request.headers.getall("traceparent"), "tracestate" in request.headers) == ([parent(99)], False)
    assert published(sim) == [own, own]


def test_a_failed_request_leaves_its_url_and_reply_out(app, orders, spans, receiver):
    async def refuse(request):
        return web.Response(status=400, text="PRIVATE")

    receiver.respond = refuse
    orders.step("put", HttpPut(receiver.url + "/{id}"))
    run(app, {"id": "PRIVATE"})
    [span] = spans()
    assert span.attributes["error.type"] == "Reject" and "PRIVATE" not in span.to_json()


def test_nothing_is_added_while_tracing_is_off(app, orders, receiver):
    orders.step("post", HttpPost(receiver.url))
    orders.step("tell", Emit("out"))
    [record] = run(app, traced(7)).published("out")
    assert not record.headers and "traceparent" not in receiver.requests[0].headers


def test_the_span_is_current_on_the_threads_of_sql_steps(app, orders, spans, tmp_path, monkeypatch):
    inside, url, transact = [], f"sqlite:///{tmp_path}/shop.db", Database._transact
    sqlite3.connect(tmp_path / "shop.db").execute(
        "CREATE TABLE t (id integer PRIMARY KEY, n integer)"
    ).connection.close()
    monkeypatch.setattr(Database, "_transact", lambda *args: inside.append(current()) or transact(*args))
    orders.step("save", SqlUpsert(url=url, table="t", primary_key=["id"], columns={"id": "id", "n": "id"}))
    orders.transactional("book", url=url)(lambda event, connection: inside.append(current()))
    run(app, traced(7))
    assert [(span.name, span.context) for span in spans()] == list(zip(["save in", "book in"], inside, strict=True))


def test_a_rerun_is_marked_in_its_events_trace(app, orders, spans):
    orders.idempotent("act")(lambda event: None)
    with Simulation(app) as sim:
        sim.send({"id": 1})
        sim.run()
        sim.advance("1m")
        sim.rerun("act")
        sim.run()
    first, again = spans()
    assert first.context.trace_id == again.context.trace_id
    assert "semel.rerun" in again.attributes and "semel.rerun" not in first.attributes


@pytest.mark.parametrize("hook", ["on_start", "on_end"])
def test_a_broken_span_processor_costs_no_event(app, orders, provide, hook):
    provide(type("Broken", (SpanProcessor,), {hook: lambda *_, **__: 1 / 0})())
    calls = []
    orders.unsafe_to_repeat("act")(calls.append)
    assert (run(app, {"id": 1}).status(1), len(calls)) == ("completed", 1)


async def test_a_webhook_keeps_its_senders_trace():
    rig = hook()
    async with posting(rig) as post:
        assert await post(b'{"id": 1}', {"Traceparent": parent(7), "Tracestate": "a=b"}) == 200
    assert {("traceparent", parent(7).encode()), ("tracestate", b"a=b")} <= set(rig.records[0].headers)


def test_a_broken_sampler_costs_no_event(app, orders, provide):
    provide(sampler=type("Broken", (), {"should_sample": lambda *_, **__: 1 / 0})())
    orders.step("tell", Emit(topic="out"))
    sim = run(app, {"id": 1})
    assert (sim.status(1), published(sim)[0].get("traceparent")) == ("completed", None)


def test_a_header_that_cannot_be_read_is_not_logged(app, orders, spans, caplog):
    orders.idempotent("act")(lambda event: None)
    run(app, traced(1, baggage="email ann@example.com", tracestate="ann@example.com"))
    assert len(spans()) == 1 and "ann@" not in caplog.text
