import json

from semel.operations.forecast import forecast
from semel.operations.send import Sender
from tests.operations.simulated import shop

APP = shop(split="items")
EVENTS = [(None, json.dumps({"items": items}).encode(), ()) for items in ([{"id": 1}, {}, {"id": 1}], [], [{"id": 2}])]


async def test_a_sample_is_judged_item_by_item():
    found = [
        (each.event, each.item, each.outcome) async for each in forecast(APP.settings, APP.pipelines["orders"], EVENTS)
    ]
    assert found == [(1, 1, "new"), (1, 2, "invalid"), (1, 3, "duplicate"), (2, None, "skipped"), (3, 1, "new")]


def test_send_looks_for_keys_in_the_items():
    survey = Sender(APP.settings, APP.pipelines["orders"]).survey(EVENTS)
    assert (survey.events, survey.refused, survey.first_keyless) == (3, {"invalid": 1, "skipped": 1}, 2)
