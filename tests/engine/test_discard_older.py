"""`resume --discard-older` is about the backlog of that pause."""

from tests.engine.rig import order, receiver, simulate, step


def test_a_discarded_event_that_is_forgotten_and_replayed_runs():
    save = receiver()
    with simulate(step("save", save)) as sim:
        sim.pause()
        sim.send(order("o1"))
        sim.advance("2h")
        sim.resume(discard_older="1h")
        sim.run()
        sim.advance("2m")
        sim.forget("o1")
        sim.run()
        sim.replay()
        sim.run()
        assert save.calls == ["o1"], sim.outcomes("o1")
