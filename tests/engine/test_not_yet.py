"""A step that answers `NotYet`, because an event of another lane has to come first."""

from datetime import timedelta

import pytest

from semel import App
from semel.steps import NotYet
from semel.testing import Simulation


@pytest.mark.parametrize("names_the_lane", [True, False])
def test_a_worker_is_idle_only_once_those_that_wait_have_seen_its_last_progress(names_the_lane):
    app, done = App("shop", broker="embedded"), []
    steps = app.pipeline("steps", topic="steps", key="id", remember="7d", start="earliest")

    @steps.idempotent("follow", attempts=1)
    async def follow(event):
        if (id := event.value["id"]) and id - 1 not in done:
            raise NotYet("the one before lags.", lane=[str(id - 1)] if names_the_lane else None)
        done.append(id)

    with Simulation(app) as sim:
        sim.send(*({"id": id} for id in (4, 3, 2, 1, 9)))
        sim.run()
        sim.advance("200s")
        assert {(event.status, event.step) for event in sim.open_events()} == {("processing", "follow")}
        began = sim.now
        sim.send({"id": 0})
        sim.run()
        assert (done, [event.key for event in sim.open_events()]) == ([0, 1, 2, 3, 4], [("9",)])
        assert sim.now - began < timedelta(seconds=15)
