"""A simulation for an async test."""

import functools
from collections.abc import Callable, Coroutine
from datetime import datetime
from typing import Any, Concatenate, ParamSpec, TypeVar

from semel.testing.bridge import LoopBridge
from semel.testing.simulation import Simulation

P = ParamSpec("P")
T = TypeVar("T")


def _awaited(
    method: Callable[Concatenate[Simulation, P], T],
) -> Callable[Concatenate["AsyncSimulation", P], Coroutine[Any, Any, T]]:
    async def awaited(self: "AsyncSimulation", /, *args: P.args, **options: P.kwargs) -> T:
        return await self._bridge.in_thread(lambda: method(self._simulation, *args, **options))

    functools.update_wrapper(awaited, method)
    return awaited


def _plain(method: Callable[Concatenate[Simulation, P], T]) -> Callable[Concatenate["AsyncSimulation", P], T]:
    def plain(self: "AsyncSimulation", /, *args: P.args, **options: P.kwargs) -> T:
        return method(self._simulation, *args, **options)

    functools.update_wrapper(plain, method)
    return plain


class AsyncSimulation:
    """What `async with Simulation(app)` gives. Await each method that acts on the app. The others are plain.

    The test's loop goes on meanwhile, and the app's steps and resources run on it.
    """

    def __init__(self, simulation: Simulation, bridge: LoopBridge) -> None:
        self._simulation = simulation
        self._bridge = bridge

    replace = _awaited(Simulation.replace)
    override = _awaited(Simulation.override)
    send = _awaited(Simulation.send)
    register = _plain(Simulation.register)
    registry_down = _plain(Simulation.registry_down)

    run = _awaited(Simulation.run)
    advance = _awaited(Simulation.advance)
    crash = _awaited(Simulation.crash)
    stop = _awaited(Simulation.stop)
    deploy = _awaited(Simulation.deploy)
    rewind = _awaited(Simulation.rewind)
    crash_everywhere = _awaited(Simulation.crash_everywhere)
    close = _awaited(Simulation.close)

    retry = _awaited(Simulation.retry)
    resolve = _awaited(Simulation.resolve)
    release = _awaited(Simulation.release)
    discard = _awaited(Simulation.discard)
    forget = _awaited(Simulation.forget)
    replay = _awaited(Simulation.replay)
    rerun = _awaited(Simulation.rerun)
    cancel = _awaited(Simulation.cancel)
    repairs = _awaited(Simulation.repairs)
    preview_replay = _awaited(Simulation.preview_replay)
    replay_outcome = _awaited(Simulation.replay_outcome)
    erase = _awaited(Simulation.erase)
    redrive = _awaited(Simulation.redrive)
    dismiss = _awaited(Simulation.dismiss)
    pause = _awaited(Simulation.pause)
    resume = _awaited(Simulation.resume)

    status = _plain(Simulation.status)
    open_events = _plain(Simulation.open_events)
    audit = _plain(Simulation.audit)
    outcomes = _plain(Simulation.outcomes)
    dead_letters = _plain(Simulation.dead_letters)
    list_letters = _awaited(Simulation.list_letters)
    show_letter = _awaited(Simulation.show_letter)
    published = _plain(Simulation.published)

    @property
    def now(self) -> datetime:
        return self._simulation.now
