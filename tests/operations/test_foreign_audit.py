"""What something else writes to the audit topic is passed over."""

import pytest

from semel.core.commands import Command, Target
from semel.log import TopicPartition
from semel.operations.answers import ask
from tests.operations.simulated import Desk, shop, show

FOREIGN = [
    b'"key":["1"] "command":"',
    b'{"key":["1"],"command":"c"}',
    b'{"at":"now","outcome":"x","key":["1"],"command":"other"}',
    b'{"at":"now","outcome":"x","key":[["1"]],"command":"c"}',
]


@pytest.fixture
def desk():
    with Desk(shop(app={"partitions": 1})) as desk:
        desk.publish_ids([1])
        desk.run()
        yield desk


def write_foreign(desk):
    desk.log.write({TopicPartition(desk.settings.audit_topic, 0): [(None, value, []) for value in FOREIGN]})


def test_show_tells_the_story_without_it(desk):
    write_foreign(desk)
    story = desk.wait(show(desk.log, desk.settings, desk.pipeline, ("1",)))
    assert [record["outcome"] for record in story.records] == ["step_done", "step_done", "completed"]


def test_a_decision_does_not_take_it_for_an_answer(desk, monkeypatch):
    async def append(_):
        write_foreign(desk)

    monkeypatch.setattr(desk.log, "append", append)
    command = Command("forget", "me", 0, pipeline="orders", id="c", partition=0, events=[Target(("1",))])
    assert desk.wait(ask(desk.log, desk.settings, [command], 1)) == {}
