import asyncio
import contextlib
import os
import threading

import anyio
import pytest

import semel
from semel.pipeline.resources import Resources
from semel.steps import Step
from semel.testing import Simulation


def shop(**options):
    app = semel.App("shop", broker="127.0.0.1:1")
    return app, app.pipeline("orders", topic="orders", key="id", remember="1d", start="earliest", **options)


def shop_with_crm():
    """Each opening of `crm` has the next number as its value."""
    (app, orders), opened, seen = shop(), [], []

    @app.resource
    async def crm():
        opened.append(len(opened) + 1)
        yield opened[-1]

    orders.idempotent("use")(lambda event: seen.append(crm.value))
    return app, crm, opened, seen


def run(sim, id=1):
    sim.send({"id": id})
    sim.run()


def test_they_open_in_order_before_the_steps_and_close_in_reverse_each_where_it_opened():
    (app, orders), said = shop(), []

    @app.resource
    def pool():
        said.append("pool opens")
        home = threading.current_thread()
        yield "pool"
        said.append(("pool closes", threading.current_thread() is home is not threading.main_thread()))

    @app.resource
    async def crm():
        said.append(f"crm opens on {await asyncio.get_running_loop().run_in_executor(None, lambda: pool.value)}")
        async with anyio.create_task_group() as group:  # which refuses to be left by another task
            group.start_soon(anyio.sleep_forever)
            yield "crm"
            group.cancel_scope.cancel()
        said.append(f"crm closes on {pool.value}")

    class Use(Step):
        kind = "idempotent"

        async def open(self, context):
            said.append(f"step opens on {crm.value}")

        async def run(self, event):
            said.append("call")

        async def close(self):
            said.append(f"step closes on {crm.value}")

    orders.step("use", Use())
    with Simulation(app) as sim:
        run(sim)
        run(sim, 2)
    opening = ["pool opens", "crm opens on pool", "step opens on crm"]
    assert said == [*opening, "call", "call", "step closes on crm", "crm closes on pool", ("pool closes", True)]


async def test_a_plain_one_lets_the_loop_go_on_while_it_opens():
    (app, _), go = shop(), threading.Event()

    @app.resource
    def slow():
        yield go.wait(30)

    resources = Resources([slow])
    asyncio.get_running_loop().call_soon(go.set)
    await resources.open()
    assert resources.value_of(slow) is True
    await resources.close()


async def test_a_start_that_is_called_off_closes_what_was_open():
    (app, _), said, began = shop(), [], asyncio.Event()

    @app.resource
    def first():
        yield
        said.append("first closes")

    @app.resource
    async def stuck():
        try:
            began.set()
            yield await asyncio.Future()
        finally:
            said.append("stuck gives up")

    opening = asyncio.create_task(Resources([first, stuck]).open())
    await began.wait()
    opening.cancel()
    await asyncio.wait([opening])
    assert opening.cancelled() and said == ["stuck gives up", "first closes"]


def test_every_kind_of_function_can_use_one():
    seen = set()

    def using(who, answer):
        return lambda _: seen.add((who, crm.value)) or answer

    app, orders = shop(format=using("format", {"id": 1}), when=using("when", True))

    @app.resource
    def crm():
        yield "crm"

    @orders.unsafe_to_repeat("mail", verify=using("verify", True), when=using("step's when", True))
    async def mail(event):
        await asyncio.get_running_loop().run_in_executor(None, using("executor", None), None)
        raise OSError

    orders.idempotent("plain")(using("thread", None))
    with Simulation(app) as sim:
        run(sim)
        assert sim.status(1) == "completed"
    assert seen == {(who, "crm") for who in ("format", "when", "step's when", "verify", "executor", "thread")}


def test_each_worker_opens_its_own_and_two_simulations_share_nothing():
    app, crm, opened, seen = shop_with_crm()
    with Simulation(app) as one, Simulation(app) as two, Simulation(app) as faked:
        faked.override(crm, "fake")
        for id in (1, 2):
            for sim in (one, two, faked):
                run(sim, id)
        one.crash()
        run(one, 3)
        with pytest.raises(semel.SemelError, match='"crm" has a value only while a worker'):
            _ = crm.value
    assert (seen, opened) == ([1, 2, "fake", 1, 2, "fake", 3], [1, 2, 3])


def test_an_override_in_a_block_holds_in_threads_and_simulations_and_ends_with_it():
    app, crm, opened, seen = shop_with_crm()
    with crm.override("outer") as fake:
        with crm.override(None):
            assert crm.value is None
        thread = threading.Thread(target=lambda: seen.append(crm.value))
        thread.start()
        thread.join()
        with Simulation(app) as sim:
            run(sim)
            sim.override("crm", "own")
            run(sim, 2)
    assert (seen, opened) == ([fake, fake, "own"], [])
    with pytest.raises(semel.SemelError, match=r"with crm\.override\(fake\)"):
        _ = crm.value
    with Simulation(app) as sim, pytest.raises(semel.ConfigError, match=r'no "crn"\. Choose from: crm'):
        sim.override("crn", 1)


def never():
    return
    yield


async def never_async():
    return
    yield


def twice():
    yield
    yield


async def twice_async():
    yield
    yield


def exits():
    raise SystemExit(3)
    yield


async def breaks():
    yield
    raise OSError("gone")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (never, "failed to open: it ended without yielding"),
        (never_async, "failed to open: it ended without yielding"),
        (twice, "failed to close: it yielded twice"),
        (twice_async, "failed to close: it yielded twice"),
        (exits, "failed to open: SystemExit: 3"),
        (breaks, "failed to close: OSError: gone"),
    ],
)
def test_a_generator_that_misbehaves_is_named_and_the_others_are_closed(function, message):
    (app, orders), closed = shop(), []

    @app.resource
    async def sound():
        yield
        closed.append(True)

    app.resource(function)
    orders.idempotent("use")(print)
    with pytest.raises(semel.SemelError, match=f'resource "{function.__name__}" {message}'), Simulation(app) as sim:
        sim.run()
    assert closed == [True]


def test_one_that_needs_a_later_one_is_told_to_move():
    app, orders = shop()

    @app.resource
    def early():
        yield late.value

    @app.resource
    def late():
        yield

    orders.idempotent("use")(print)
    with Simulation(app) as sim, pytest.raises(semel.SemelError, match=r'"early" failed to open.*"late".*above'):
        sim.run()


def test_one_whose_background_task_fails_stops_the_worker():
    app, orders = shop()

    async def refresh():
        await asyncio.sleep(30)
        raise OSError("the token is refused")

    @app.resource
    async def crm():
        async with asyncio.TaskGroup() as group:
            group.create_task(refresh())
            yield

    orders.idempotent("use")(print)
    with Simulation(app) as sim:
        sim.run()
        with pytest.raises(semel.SemelError, match='"crm" ended while the worker was running: OSError: the token'):
            sim.advance("1m")


def test_a_wrong_declaration_is_refused():
    app, _ = shop()

    async def returns():
        return 1

    def takes(pool):
        yield

    app.resource(twice)
    for function, message in (
        (returns, '"returns": it is no generator function. Write `yield`'),
        (contextlib.contextmanager(never), "Remove its other decorator"),
        (takes, "it is called with no arguments"),
        (twice, '"twice": there is one of this name already'),
    ):
        with pytest.raises(semel.ConfigError, match=message):
            app.resource(function)


def unset():
    yield os.environ["SEMEL_TEST_UNSET"]


async def unset_async():
    yield os.environ["SEMEL_TEST_UNSET"]


@pytest.mark.parametrize("function", [unset, unset_async])
def test_an_error_gives_the_line_of_the_users_and_not_of_a_library(function):
    app, orders = shop()
    app.resource(function)
    orders.idempotent("use")(print)
    with pytest.raises(semel.SemelError) as raised, Simulation(app) as sim:
        sim.run()
    line = function.__code__.co_firstlineno + 1
    assert str(raised.value).endswith(f"KeyError: 'SEMEL_TEST_UNSET' ({__file__}, line {line})")
