"""A simulation in an async test, with a server and a client on the test's own loop."""

import asyncio
import threading
from datetime import timedelta

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

import semel
from semel.testing import AsyncSimulation, Simulation
from semel_processors import HttpPut
from tests.testing.shop import order, shop


@pytest.fixture
async def server():
    async def take(request):
        server.taken.append(request.path)
        return web.json_response({"ok": True})

    application = web.Application()
    application.router.add_route("*", "/{id}", take)
    async with Server(application, host="127.0.0.1") as server:
        server.taken = []
        yield server


@pytest.fixture
async def client(server):
    async with aiohttp.ClientSession(server.make_url("/")) as client:
        yield client


def mailing(server):
    app, orders = shop()

    @app.resource
    async def crm():
        async with aiohttp.ClientSession(server.make_url("/")) as client:
            yield client

    @orders.unsafe_to_repeat("mail")
    async def mail(event):
        async with crm.value.post(f"/mail-{event.key[0]}") as reply:
            return await reply.json()

    return app, orders, crm


@pytest.mark.parametrize("overridden", [False, True])
async def test_steps_reach_the_tests_server_and_use_its_client(server, client, overridden):
    app, orders, crm = mailing(server)
    orders.step("put", HttpPut(url=f"{server.make_url('/')}put-{{id}}"))
    orders.idempotent("plain")(lambda event: server.taken.append(type(crm.value).__name__))
    async with Simulation(app) as sim:
        if overridden:
            await sim.override(crm, client)
        await sim.send(order("a"), times=2)
        await sim.crash("after_effect", "mail")
        await sim.run()
        assert sim.status("a") == "in_doubt"
        await sim.resolve("a", done=True)
        await sim.run()
    assert (server.taken, sim.status("a")) == (["/mail-a", "/put-a", "ClientSession"], "completed")
    assert not client.closed


async def test_crash_everywhere_takes_async_functions(server):
    async def observe():
        assert threading.current_thread() is threading.main_thread()
        return server.taken

    async def reset():
        server.taken.clear()

    async with Simulation(mailing(server)[0]) as sim:
        report = await sim.crash_everywhere(order("a"), observe=observe, reset=reset)
    assert report and report.in_doubt
    with Simulation(mailing(server)[0]) as sim, pytest.raises(semel.ConfigError, match="reset: it is async"):
        sim.crash_everywhere(order("a"), observe=list, reset=reset)


async def test_sleeps_and_timeouts_are_virtual_and_the_event_works():
    (app, orders), said = shop(), []

    @orders.idempotent("slow", timeout="20m")
    async def slow(event):
        try:
            said.append(await asyncio.sleep(600 * (3 if event.attempt == 1 else 1), "woke"))
        except asyncio.CancelledError:
            said.append("cancelled")
            raise
        event.state["seen"] = True
        await event.heartbeat("awake")
        await event.publish("out", b"1")

    async with Simulation(app, topics=["out"]) as sim:
        began = sim.now
        await sim.send(order("a"))
        await sim.run()
        assert said == ["cancelled", "woke"] and timedelta(minutes=30) < sim.now - began < timedelta(minutes=35)
        assert "heartbeat" in sim.outcomes("a") and [each.json for each in sim.published("out")] == [1]


async def test_two_at_once_keep_their_own_resources():
    (app, orders), seen, both = shop(), [], asyncio.Barrier(2)

    @app.resource
    def crm():
        yield "real"

    @orders.batch("use", kind="idempotent")
    async def use(events):
        await both.wait()
        seen.append((events[0].key[0], crm.value))

    async with Simulation(app) as one, Simulation(app) as two:
        await two.override(crm, "fake")
        await one.send(order("one"))
        await two.send(order("two"))
        await asyncio.gather(one.run(), two.run())
    assert sorted(seen) == [("one", "real"), ("two", "fake")]


async def test_a_run_that_is_cancelled_can_be_taken_up_again():
    (app, orders), began, go = shop(), asyncio.Event(), asyncio.Event()

    @orders.unsafe_to_repeat("wait")
    async def wait(event):
        began.set()
        await go.wait()

    async with Simulation(app) as sim:
        await sim.send(order("a"))
        running = asyncio.create_task(sim.run())
        await began.wait()
        running.cancel()
        await asyncio.wait([running])
        go.set()
        await sim.run()
        assert running.cancelled() and sim.status("a") == "completed"


async def test_a_call_that_would_hang_is_refused(server):
    async with (blocking := Simulation(mailing(server)[0])) as sim:
        with pytest.raises(semel.SemelError, match="would block the test's loop"):
            blocking.run()
        with pytest.raises(semel.SemelError, match="another event loop"):
            await asyncio.to_thread(asyncio.run, sim.run())


def test_it_has_every_method():
    assert {name for name in vars(Simulation) if not name.startswith("_")} <= vars(AsyncSimulation).keys()
