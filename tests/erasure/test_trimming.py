"""The control topic stays short, and a trim loses nothing that matters."""

import time
from unittest.mock import Mock

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import semel
from semel import Reject
from semel.core.commands import Command
from semel.core.errors import ConfigError
from semel.engine.control.topic import Control
from semel.log import OutOfRange, TopicPartition
from semel.log.control import Switchboard, kept
from semel.operations.pauses import pauses
from semel.testing import Simulation
from semel.testing.log import MemoryLog
from tests.engine.rig import order, receiver, step
from tests.erasure.rig import holders, shop, simulate

CONTROL = TopicPartition("shop-control", 0)


def control(sim):
    return sim._world.log._partition(CONTROL)


def trimmed(sim):
    end = control(sim).end
    sim.advance("7d")
    sim.advance("2h")
    assert control(sim).start >= end > 0


def test_decisions_leave_and_a_pause_stays():
    with simulate(step("send", send := receiver(secret=[Reject("no")]))) as sim:
        sim.send(order("secret"))
        sim.run()
        sim.discard("secret")
        sim.pause()
        sim.advance("6d")
        assert "control" in holders(sim, "secret")
        for _ in range(3):
            trimmed(sim)
            sim.crash(keep_disk=False)
            sim.send(order("waits"))
            sim.run()
            assert len(control(sim).records) == 2
        assert "control" not in holders(sim, "secret")
        assert [pause.by for pause in sim._world.wait(pauses(sim._world.log, sim._settings))] == ["test"]
        assert send.calls == ["secret"]
        sim.resume()
        trimmed(sim)
        sim.crash()
        sim.send(order("last"))
        sim.run()
        assert send.calls == ["secret", "waits", "last"]


def two_pipelines(send, *names):
    app = semel.App("shop", broker="127.0.0.1:1")
    for name in names:
        pipeline = app.pipeline(name, topic=name, key="id", order_by="lane", remember="1d", start="earliest")
        pipeline.step(*step("send", send)[:2])
    return app


def test_what_is_queued_for_a_pipeline_that_is_away_is_applied_once_and_in_order():
    send = receiver(a=[Reject("no")], b=[Reject("no")])
    with Simulation(two_pipelines(send, "orders", "refunds")) as sim:
        sim.send(order("a", "a"), order("b", "b"), pipeline="refunds")
        sim.run()
        sim.stop()
        sim.retry("a", pipeline="refunds")
        sim.discard("a", pipeline="refunds")
        sim.erase("b", pipeline="refunds")
        sim.pause(pipeline="refunds")
        sim.send(order("stale", "s"), pipeline="refunds")
        sim.advance("2h")
        sim.resume(pipeline="refunds", discard_older="1h")
        sim.deploy(two_pipelines(send, "orders"))
        trimmed(sim)
        trimmed(sim)
        sim.deploy(two_pipelines(send, "orders", "refunds"))
        sim.run()
        assert (sorted(send.calls), sim.open_events()) == (["a", "a", "b"], [])
        assert sim.outcomes("stale") == ["discard"]
        sim.advance("1d")
        trimmed(sim)
        sim.crash(keep_disk=False)
        sim.run()
        assert [sim.outcomes().count(each) for each in ("retry", "erase", "scrubbed", "pause")] == [1, 1, 1, 1]
        assert len(control(sim).records) == 3


def test_nothing_is_trimmed_or_erased_until_an_earlier_release_has_gone():
    with simulate() as sim:
        sim.pause(pipeline="orders")
        sim.resume(discard_older="1h")
        sim.pause()
        sim.run()
        sim._world.log.write({TopicPartition("shop-orders-open-changelog", 1): [(b"o", b'{"run":"old","at":1}', ())]})
        sim.advance("8d")
        sim.advance("2h")
        with pytest.raises(semel.SemelError, match=r"partition 1 .* earlier release"):
            sim.erase("a")
        assert (control(sim).start, control(sim).end) == (0, 3)
        sim.stop()
        sim.run()
        trimmed(sim)
        as_it_would_read = [Command.decode(record.value).action for record in control(sim).records]
        assert as_it_would_read == ["kept", "kept", "pause", "trim"]


def test_an_erasure_is_refused_where_a_new_ledger_would_pass_it_over():
    with simulate() as sim:
        sim.run()
        sim.deploy(two_pipelines(receiver(), "refunds"))
        with pytest.raises(semel.SemelError, match="no worker has run"):
            sim.erase("a")


def test_the_segments_of_a_pipeline_that_this_worker_lacks_are_closed_too(monkeypatch):
    touched = set()

    async def touch(_, places):
        touched.update(place.topic for place in places)

    monkeypatch.setattr("semel.testing.log._Writer.touch", touch)
    with Simulation(two_pipelines(receiver(), "orders", "refunds")) as sim:
        sim.erase("a", pipeline="refunds")
        sim.run()
        sim.deploy(two_pipelines(receiver(), "orders"))
        sim.advance("1d")
        assert "scrubbed" in sim.outcomes()
        assert touched >= {f"shop-refunds-{each}" for each in ("open-changelog", "seen-changelog", "lanes")}


def test_a_real_loss_after_a_trim_still_pauses():
    with simulate(step("send", send := receiver())) as sim:
        sim.pause()
        trimmed(sim)
        sim.stop()
        sim._world.wait(sim._world.log.purge({CONTROL: control(sim).start + 1}))
        sim.send(order("x"))
        sim.run()
        assert send.calls == []
        assert "has lost its first records" in sim.audit()[-1]["reason"]


def test_a_worker_that_may_not_delete_goes_on_and_doubles_no_letter(monkeypatch, caplog):
    with simulate(step("send", send := receiver(a=[Reject("no")], z=[Reject("no")]))) as sim:
        log, purge = sim._world.log, sim._world.log.purge

        async def refusing(before):
            if not all(place.topic.endswith("-lanes") for place in before):
                raise ConfigError("Kafka does not allow Delete.")
            return await purge(before)

        sim.send(order("a", "a"), order("z", "z"))
        sim.run()
        with monkeypatch.context() as patch:
            patch.setattr(log, "purge", refusing)
            sim.erase("a")
            sim.advance("8h")
            sim.send(order("new", "n"))
            sim.run()
        assert (send.calls[-1], len(sim.dead_letters())) == ("new", 2)
        assert "does not allow Delete" in caplog.text
        assert all("Delete" in record["error"] for record in sim.audit() if record["outcome"] == "erase")
        sim.advance("1d")
        assert [letter.json["id"] for letter in sim.dead_letters()] == ["z"]


def test_a_move_of_the_dead_letters_that_keeps_failing_copies_each_once():
    with simulate(options={"partitions": 1}) as sim:
        others = [*(b"%d" % n + b"x" * 400_000 for n in range(4)), b"y" * 900_000]
        sim.send(b"broken erased-key", *others)
        sim.run()
        config = sim._world.log._configs["shop-dead-letters"]
        largest, config["max.message.bytes"] = config["max.message.bytes"], "500000"
        sim.erase("erased-key")
        sim.advance("7h")
        assert 6 < len(sim.dead_letters()) <= 10
        config["max.message.bytes"] = largest
        sim.advance("1h")
        assert [letter.value for letter in sim.dead_letters()] == others


@pytest.mark.parametrize("own", [True, False])
async def test_a_reader_that_is_overtaken_goes_on_only_after_a_trim(own):
    log = MemoryLog(time.time)
    await log.create(CONTROL.topic, 1, 1, {})
    reader = Control(log, CONTROL.topic, Mock())
    await reader.catch_up()
    pause, trim = Command("pause", "ada", 1), Command("trim", "semel", 2, offsets={"before": 1})
    log.write({CONTROL: [(None, pause.encode(), ()), *[kept(trim, 0, pause), (None, trim.encode(), ())] * own]})
    await log.purge({CONTROL: 1})
    if own:
        await reader.catch_up()
        assert reader.switches == {(None, None): pause}
    else:
        with pytest.raises(OutOfRange):
            await reader.catch_up()


SWITCHES = st.builds(
    Command,
    action=st.sampled_from(["pause", "resume"]),
    by=st.just(""),
    at=st.just(0),
    pipeline=st.sampled_from([None, "a", "b"]),
    tag=st.sampled_from([None, "t"]),
    discard_before=st.sampled_from([None, 1.0]),
)


@seed(1)
@settings(max_examples=200, database=None)
@given(st.lists(SWITCHES, max_size=12), st.lists(SWITCHES, max_size=4))
def test_what_is_kept_gives_the_same_switches_though_it_is_read_late(earlier, later):
    whole, short = Switchboard(), Switchboard()
    for each in enumerate(earlier):
        whole.add(*each)
    lasting = whole.lasting
    for each in enumerate(later, len(earlier)):
        whole.add(*each)
        short.add(*each)
    for each in lasting:
        short.add(*each)
    assert (short.switches, short.discards) == (whole.switches, whole.discards)


def test_retention_reaches_topics_that_exist():
    with simulate() as sim:
        sim.run()
        sim.deploy(shop(options={"retention": {"audit": "forever", "dead_letters": "30d"}}))
        sim.run()
        configs = sim._world.log._configs
        assert [configs[f"shop-{topic}"]["retention.ms"] for topic in ("audit", "dead-letters")] == ["-1", "2592000000"]


@pytest.mark.parametrize(
    ("option", "error"),
    [
        ({"letters": "1d"}, "dead_letters"),
        ({"control": "forever"}, "control"),
        ({"audit": 0}, "zero"),
        ({"audit": 90}, "no unit"),
    ],
)
def test_a_bad_retention_is_named(option, error):
    with pytest.raises(ConfigError, match=f"retention: .*{error}"):
        shop(options={"retention": option})
