"""A function that cannot work as a step is refused when the app loads."""

import functools

import pytest

import semel
from semel.testing import Simulation
from tests.engine.rig import app_of, order

ONE = {
    "idempotent": lambda orders: orders.idempotent("s"),
    "keyed": lambda orders: orders.keyed("s", window="1h"),
    "unsafe": lambda orders: orders.unsafe_to_repeat("s"),
    "batch": lambda orders: orders.batch("s", kind="idempotent"),
}


def yielding(event):
    yield


async def yielding_later(event):
    yield


class Yielding:
    def __call__(self, event):
        yield


@pytest.mark.parametrize("decorator", ONE.values(), ids=ONE)
@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (yielding, "yields"),
        (functools.partial(yielding_later), "yields"),
        (Yielding(), "yields"),
        (lambda: None, "one argument"),
        (lambda event, connection: None, "one argument"),
        (lambda event, *, client: None, "one argument"),
    ],
)
def test_a_function_that_cannot_work_is_refused(decorator, function, cause):
    orders = app_of().pipelines["orders"]
    with pytest.raises(semel.ConfigError, match=f'pipeline "orders", step "s": .*{cause}'):
        decorator(orders)(function)
    assert orders.stages == []


def test_another_decorator_may_supply_arguments():
    app, got = app_of(), []

    def supplied(function):
        return functools.wraps(function)(lambda event: function(event, "client"))

    @app.pipelines["orders"].idempotent("s")
    @supplied
    def call(event, client, retries=3):
        got.append(client)

    with Simulation(app) as sim:
        sim.send(order("o1"))
        sim.run()
    assert got == ["client"]
