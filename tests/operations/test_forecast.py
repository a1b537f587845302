"""A sample's events are rehearsed against the steps' targets."""

import asyncio

import pytest

import semel
from semel.core.errors import SemelError
from semel.operations.forecast import forecast
from semel.steps import Step


class Target(Step):
    kind = "idempotent"

    def __init__(self, trouble=None, *, needs_results=False):
        self.trouble, self.needs_results, self.tried = trouble, needs_results, []

    async def run(self, event):
        raise AssertionError("no step may run")

    def preview(self, event):
        return f"would write {event.results if self.needs_results else ''}".strip()

    async def rehearse(self, event):
        self.tried.append(event.value["id"])
        if event.value["id"] == 2 and self.trouble == "hang":
            await asyncio.Event().wait()
        if event.value["id"] == 2 and self.trouble:
            raise self.trouble


async def said(*steps, rehearse=True):
    app = semel.App("shop", broker="embedded")
    pipeline = app.pipeline("orders", topic="orders", key="id", remember="1d")
    for number, step in enumerate(steps):
        pipeline.step(f"step{number}", step, timeout="50ms", when="id != `3`")
    records = [(None, b'{"id": %d}' % id, ()) for id in (1, 1, 2, 3)]
    return [[*each.steps.values()] async for each in forecast(app.settings, pipeline, records, rehearse=rehearse)]


async def test_only_the_steps_that_would_run_are_tried():
    steps = Target(needs_results=True), Target(semel.Reject("too long")), Target()
    assert (await said(*steps))[2] == [
        "depends on what an earlier step returns",
        "would fail: too long",
        "would not be reached",
    ]
    assert [step.tried for step in steps] == [[], [1, 2], [1]]
    await said(offline := Target(), rehearse=False)
    assert offline.tried == []


@pytest.mark.parametrize(("trouble", "cause"), [(semel.Unavailable("it is away"), "it is away"), ("hang", "no answer")])
async def test_a_target_that_cannot_tell_ends_the_check(trouble, cause):
    with pytest.raises(SemelError, match=f'step "step0" could not try event 3: {cause}'):
        await said(Target(trouble))
