from collections import Counter

from semel.log import Record, TopicPartition
from semel.operations.rehearsal import preview
from tests.operations.simulated import Desk, names, shop


def fail_with_followers(desk, lanes=7):
    """Each lane has a failed event, and a later one that waits for it."""
    desk.broken = set(names(range(lanes)))
    desk.send(*({"id": id, "lane": id % lanes} for id in range(2 * lanes)))
    desk.run()
    desk.broken = set()


def test_events_that_wait_behind_resumed_ones_are_counted():
    with Desk(shop(order_by="lane")) as desk:
        fail_with_followers(desk)
        foretold = desk.preview()
        desk.replay()
        desk.run()
        assert foretold.calls == {"save": len(desk.saved), "email": len(desk.emailed)} == {"save": 14, "email": 14}
        assert foretold.steps["email"][:3] == (0, 7, 7)
        assert foretold.remarks == []


def test_any_events_can_be_previewed():
    async def deliveries():
        values = [b'{"id":0,"lane":0}', b'{"id":99,"lane":0}', b'{"id":98,"lane":1}', b"{"]
        yield TopicPartition("orders", 1), [Record(n, 1, None, value, []) for n, value in enumerate(values)]

    with Desk(shop(order_by="lane")) as desk:
        fail_with_followers(desk, lanes=2)
        foretold = desk.wait(preview(desk.log, desk.settings, desk.pipeline, deliveries()))
        assert +Counter(foretold.verdicts) == {"run": 2, "resumed": 1, "invalid": 1}
        assert (foretold.calls, foretold.blocked) == ({"save": 3, "email": 3}, {"failed": 2})
