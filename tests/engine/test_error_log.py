"""Each new cause is logged at once with its traceback, and its repeats are counted."""

import asyncio
import logging
import tracemalloc
from itertools import islice, product

import pytest

from semel import Hold, Reject, Retry, Unavailable
from semel.core.event import Source
from semel.core.secrets import secret
from semel.core.tracebacks import users_traceback
from semel.core.waits import asked_wait
from semel.engine.error_log import ErrorLog
from semel.engine.execute.slots import Deadlines, Slot
from semel.engine.tasks import Tasks
from semel.steps import BatchStep, Function
from semel.testing import Simulation
from tests.engine.rig import app_of, order, receiver, run_until, simulate, step


@pytest.fixture
def lines(caplog):
    """The test kit logs them as details."""
    caplog.set_level(logging.DEBUG, "semel")

    def found(outcome=None):
        fields = [each.fields | {"trace": each.exc_text} for each in caplog.records if hasattr(each, "fields")]
        return [each for each in fields if outcome in (None, each.get("outcome"))]

    return found


def raising(make):
    async def ship(event):
        raise make(event.value["id"])

    return ship


def test_errors_that_differ_by_an_id_are_one_cause_and_a_stop_tells_the_last_count(lines):
    ship = raising(lambda id: ValueError(f"refused, request req-{id:04x}9"))
    with simulate(step("ship", ship, attempts=2), partitions=4) as sim:
        sim.send(*(order(n, n) for n in range(100)))
        sim.run()
        assert [each["outcome"] for each in lines()] == ["retrying", "failed"]
        first = lines("failed")[0]
        assert (first["pipeline"], first["step"]) == ("orders", "ship")
        assert first["source"] in [each["source"] for each in sim.audit() if each["error"] == first["error"]]
        assert "raise make(" in first["trace"] and "semel/engine" not in first["trace"]
        sim.stop()
    assert [(each["repeats"], each["trace"]) for each in lines()[2:]] == [(99, None)] * 2


@pytest.mark.parametrize(
    ("kind", "error", "outcome", "trace"),
    [
        ("unsafe", OSError, "in_doubt", "Traceback"),
        ("keyed", OSError, "retrying", "Traceback"),
        ("idempotent", Retry, "retrying", "Retry was raised at"),
        ("idempotent", Reject, "failed", "Reject was raised at"),
        ("idempotent", Hold, "held", "Hold was raised at"),
        ("idempotent", Unavailable, "unavailable", "Unavailable was raised at"),
    ],
)
def test_each_outcome_of_a_call(lines, kind, error, outcome, trace):
    with simulate(step("ship", raising(lambda _: error("no")), kind, attempts=2)) as sim:
        sim.send(order("private-key", "private-lane"))
        sim.run(patience=3)
        [line] = lines(outcome)
        assert line["trace"].startswith(trace) and "raise make(" in line["trace"] and "private" not in str(lines())


async def test_a_timeout_shows_where_the_step_was_waiting():
    async def ship(_):
        await asyncio.sleep(99)

    _, error = await Slot(Deadlines(), Tasks()).attempt(ship, None, asyncio.get_running_loop().time(), 0.01)
    trace = users_traceback(error)
    assert "asyncio.sleep(99)" in trace and trace.endswith("TimeoutError: no answer within 0.01s")


@pytest.mark.parametrize("function", [False, True])
def test_a_batch_that_fails_once_and_gets_through_in_parts(lines, function):
    errors = [OSError("deadlock")]

    async def save(events):
        if errors:
            raise errors.pop()

    class Save(BatchStep):
        run_batch = staticmethod(save)

    app = app_of(*[] if function else [("save", Save(), {})], partitions=1)
    if function:
        app.pipelines["orders"].batch("save", kind="idempotent", size=10)(save)
    with Simulation(app) as sim:
        sim.send(*(order(n, n) for n in range(10)), key="one")
        sim.run()
        assert sim.outcomes().count("completed") == 10
    [line] = lines("retrying")
    assert line["error"] == "OSError: deadlock" and "errors.pop()" in line["trace"]


def test_records_that_are_refused(lines):
    def lane(event):
        return event.value["lane"]

    with simulate(step("ship", receiver()), compare="n", order_by=lane) as sim:
        sim.send(order("a", n=1), order("a", n=2), {"id": "b", "n": 1}, b"{", key="one")
        sim.run()
    assert [each["source"]["offset"] for each in lines("conflict")] == [1]
    traces = {each["source"]["offset"]: each["trace"] for each in lines("invalid")}
    assert 'event.value["lane"]' in traces.pop(2) and traces == {3: None}


def test_an_outage_is_told_once_for_all_partitions_and_again_when_its_cause_changes(lines):
    cause = ["answered 429"]

    async def ship(event):
        if cause:
            raise Unavailable(cause[0])

    with simulate(step("ship", ship), partitions=8) as sim:
        sim.send(*(order(n, n) for n in range(40)))
        sim.run(patience=10)
        cause[0] = "connection refused"
        run_until(sim, lambda: len(lines()) > 1)
        cause.clear()
        sim.run()
        assert [each.get("error") or each["outcome"] for each in lines()] == [
            *("answered 429", "connection refused", "available")
        ]


def test_a_changed_group_is_told_once(lines):
    with simulate(step("ship", receiver()), partitions=4) as sim:
        sim.run()
        app = app_of(step("ship", receiver()), partitions=4)
        app.pipeline("mail", topic="orders", key="id", remember="30d", start="earliest").step(
            "send", Function(receiver(), "idempotent", None)
        )
        for _ in range(2):
            sim.deploy(app)
            sim.run()
    assert lines() == [{"pipeline": "orders", "group": "shop-orders", "former_group": "shop", "trace": None}]


def test_the_test_kit_and_previews_stay_quiet(caplog, lines):
    def wanted(event):
        return 1 / 0

    with simulate(step("ship", receiver(), when=wanted)) as sim:
        sim.send(order("a"), b"{")
        sim.run()
        assert len(lines()) == 2 and {each.levelname for each in caplog.records if hasattr(each, "fields")} == {"DEBUG"}
        caplog.clear()
        assert sim.preview_replay().verdicts["invalid"] == 1 and lines() == []


async def test_endless_causes_take_bounded_memory_and_hide_no_other_steps(lines, caplog):
    log, causes = ErrorLog("orders"), map(" ".join, product("abcdefghij", repeat=5))

    def minutes(count):
        for _ in range(count):
            for cause in islice(causes, 100):
                log.event("failed", "ship", Source("orders", 0, 1), cause)
            log.flush()

    minutes(9)
    assert len(lines()) == 9 * 11 and sum(each.get("repeats", 1) for each in lines()) == 900
    with caplog.at_level(logging.ERROR, "semel"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(logging.getLogger("semel"), "handle", lambda _: None)
        tracemalloc.start()
        minutes(40)
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert held < 60_000
    for cause in islice(causes, 100):
        log.event("failed", "ship", Source("orders", 0, 1), cause)
    log.event("failed", "mail", Source("orders", 0, 2), "another")
    assert lines()[-1]["step"] == "mail"
    log.flush()


def test_a_traceback_has_no_secret_and_no_great_length():
    token = secret("tok-" + "31337" * 2)

    def deep(n):
        return other(n) if n else int(token + "x" * 100_000 * bool(token))

    def other(n):
        return deep(n - 1)

    with pytest.raises(Reject) as raised:
        try:
            deep(200)
        except ValueError as error:
            raise Reject("no") from OSError(token + "x" * 100_000).with_traceback(error.__traceback__)
    trace = users_traceback(raised.value)
    assert "OSError: ***x" in trace and "in deep" in trace and token not in trace and len(trace) < 15_000


class Reply(Exception):
    def __getattr__(self, name):
        return {"code": 402}[name]


@pytest.mark.parametrize(
    "error", [Reply("declined"), SyntaxError("bad", ("file", 1, 1, b"bytes"))], ids=["reply", "syntax"]
)
def test_an_error_that_python_cannot_format_is_logged_without_a_traceback(lines, error):
    logged = []

    async def work():
        ErrorLog("orders").event("failed", "ship", Source("t", 0, 0), "declined", raised)
        logged.extend(lines("failed"))

    try:
        raise error
    except Exception as caught:
        raised = caught
    asyncio.run(work())
    assert [each["error"] for each in logged] == ["declined"]
    assert asked_wait(error) == (0, "")
