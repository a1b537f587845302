import asyncio
import subprocess
import sys

import pytest

import semel
from semel.core.secrets import secret
from semel.testing import Simulation
from tests.testing.shop import order, shop


def total_of(event):
    return event.value["total"]


async def in_a_task(event):
    return total_of(event)


def in_a_thread(event):
    return total_of(event)


async def in_a_batch(events):
    return [total_of(each) for each in events]


@pytest.mark.parametrize("function", [in_a_task, in_a_thread, in_a_batch])
def test_it_starts_at_the_users_function_and_is_logged_once(function, caplog):
    app, orders = shop()
    (orders.batch("act", kind="idempotent") if function is in_a_batch else orders.idempotent("act"))(function)
    with Simulation(app) as sim:
        sim.send(order("a"), order("b"))
        sim.run()
        for event in sim.open_events():
            lines = event.traceback.splitlines()
            assert __file__ in lines[1] and lines[1].endswith(function.__name__)
            assert 'return event.value["total"]' in event.traceback and lines[-1] == "KeyError: 'total'"
        assert len(sim.open_events()) == 2 and "total_of" not in str(sim.audit())
    [message] = [each.message for each in caplog.records if each.name == "semel.testing"]
    assert message == f'Step "act" of "orders" raised:\n{event.traceback}'


def test_a_timeout_shows_where_the_call_was_waiting():
    app, orders = shop()

    @orders.unsafe_to_repeat("act")
    async def act(event):
        await asyncio.sleep(3600)

    with Simulation(app) as sim:
        sim.send(order("a"))
        sim.run()
        assert "await asyncio.sleep(3600)" in sim.open_events()[0].traceback


def test_it_hides_secrets_and_is_gone_once_the_step_has_passed(caplog):
    (app, orders), token = shop(), secret("tok-" + "93471")

    @orders.keyed("act", window="1h")
    async def act(event):
        if event.attempt == 1:
            raise semel.Retry(f"{token} is refused")

    with Simulation(app) as sim:
        sim.send(order("a"), order("b"))
        sim.run()
        assert not sim._world.witness.raised
    assert "Retry: *** is refused" in caplog.text and token not in caplog.text


def test_a_failing_pytest_shows_it_with_no_set_up(tmp_path):
    (tmp_path / "test_it.py").write_text("""if True:
    import semel.testing

    app = semel.App("shop", broker="127.0.0.1:1")

    @app.pipeline("orders", topic="orders", key="id", remember="1d").idempotent("act")
    def act(event):
        return 1 / 0

    def test_it():
        with semel.testing.Simulation(app) as sim:
            sim.send({"id": 1})
            sim.run()
        assert sim.status(1) == "completed"
    """)
    run = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert 'test_it.py", line 8, in act' in run.stdout and "ZeroDivisionError" in run.stdout
