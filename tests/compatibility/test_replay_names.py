"""A program that replays from Python, as the first release's manual had it."""

from semel.operations.rehearsal import rehearse
from semel.operations.replay import parse_start, plan, start_replay
from tests.repair.rig import Shop, order


def test_it_plans_rehearses_and_starts_a_replay():
    with Shop(partitions=1) as shop:
        shop.broken = {("email", "b0")}
        shop.live(order("a0"), order("b0", "b"))
        shop.broken.clear()
        world = shop._world
        subject, now = (world.log, world.settings, world.pipelines["orders"]), world.loop.now

        start = parse_start("1h ago", subject[2], now())
        [span] = spans = world.wait(plan(*subject, start))
        assert (span.place.topic, span.place.partition, span.start, span.end, span.position) == ("orders", 0, 0, 2, 2)
        none = dict.fromkeys(["run", "too_old", "skipped", "conflict", "invalid"], 0)
        assert world.wait(rehearse(*subject, spans, now=now)) == none | {"resumed": 1, "duplicate": 1}

        replay = world.wait(start_replay(*subject, start, reason="it is fixed", by="ann", now=now))
        shop.run()
        assert world.wait(replay.advance(world.log)) == (True, 2, 2, True)
        assert shop.emails == ["a0", "b0"]
