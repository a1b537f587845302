"""What an erasure removes, what it leaves, and that nothing brings the content back."""

import asyncio

import pytest

import semel
from semel import Hold, Reject
from semel.core.errors import ConfigError
from semel.engine.erase import eraser
from semel.log import Record
from semel.operations.erase import erasure, search
from semel.operations.erase.subject import Subject
from semel.testing import Simulation
from tests.engine.rig import changelog, order, receiver, run_until, step
from tests.erasure.rig import ANN, holders, lane_records, shop, simulate

BROKEN = b'{"id": "b1", "lane": "%b", "total": ' % ANN.encode()


def erase(sim, lanes=(ANN,), **options):
    world = sim._world
    pipeline = world.pipelines["orders"]
    subject = Subject(pipeline, [(lane,) for lane in lanes])
    return world.wait(
        erasure.erase(world.log, world.settings, pipeline, subject, wait=0, now=world.loop.now, **options)
    )


async def remember(event):
    event.state["last"] = event.value
    return event.value


@pytest.mark.parametrize("partitioned", [False, True])
@pytest.mark.parametrize("on_failure", ["block", "continue"])
@pytest.mark.parametrize("hash_keys", [None, "a secret of some length"])
def test_a_lane_leaves_all_that_semel_stores_and_stays_away(partitioned, on_failure, hash_keys):
    send = receiver(a2=[Reject("no")], z1=[Reject("no")], a4=[Hold("look")])
    steps = step("note", remember), step("send", send, "unsafe")
    options = {"partitioned": partitioned, "on_failure": on_failure, "compare": "total"}
    with simulate(*steps, options={"hash_keys": hash_keys}, **options) as sim:
        events = [order(f"a{n}", ANN, total=1) for n in range(1, 5)]
        anns = [*events, order("a1", ANN, total=2), {"lane": ANN}, BROKEN]
        sim.send(*anns, order("z1", "zed", total=1), b"zed's is broken too", b'{"lane": "jo' + ANN.encode()[:-1])
        sim.run()
        sim.resolve("a2", done=True, result={"to": ANN}) if on_failure == "continue" else None
        sim.run()
        assert holders(sim) >= {"orders-open-changelog", "orders-seen-changelog", "dead-letters", "disk"}
        calls = list(send.calls)

        sim.erase(lane=ANN)
        sim.run()
        assert [event.key for event in sim.open_events()] == [("z1",)]
        sim.advance("1d")
        assert holders(sim) == set()
        assert len(sim.dead_letters()) == 3
        assert sim.outcomes().count("scrubbed") == 1
        assert (ANN in str(sim.audit())) == (hash_keys is None)

        for _ in range(2):  # the second time, the keys have expired and the worker's disk is new
            before = lane_records(sim)
            sim.send(*anns, order("a3", ANN, total=3))
            sim.run()
            assert lane_records(sim) == before
            sim.replay()
            sim.run()
            assert holders(sim, compacted=False) == set()
            sim.advance("4d")
            sim.crash(keep_disk=False)
        assert [call for call in send.calls if call.startswith("a")] == [call for call in calls if call.startswith("a")]

        sim.send(order("a9", ANN, total=1))
        sim.run()
        assert (sim.status("a9"), send.calls[-1]) == ("completed", "a9")


@pytest.mark.parametrize("order_by", ["lane", None])
def test_a_key_leaves_and_its_lane_goes_on(order_by):
    send = receiver(**{ANN: [Reject("no")]})
    with simulate(step("send", send), order_by=order_by) as sim:
        sim.send(order(ANN), order("next"))
        sim.run()
        sim.retry(ANN)
        sim.stop()
        sim.pause()
        sim.erase(ANN)
        sim.run()
        sim.resume()
        sim.advance("4d")
        sim.send(order(ANN))
        sim.run()
        assert sorted(send.calls) == [ANN, "next"]
        assert holders(sim) == {"audit"}
        assert not any(ANN in str(record) for record in sim.audit() if record["outcome"].startswith(("erase", "scrub")))


def test_a_key_that_has_left_the_source_stays_out_of_the_lane_topic():
    with simulate() as sim:
        sim.erase("gone")
        sim.run()
        sim.send(order("gone", ANN), order("new"))
        sim.run()
        assert (lane_records(sim), sim.outcomes()[-2:]) == (1, ["erased", "completed"])


def test_an_event_that_has_left_the_source_is_known_by_its_time():
    with simulate(step("send", send := receiver())) as sim:
        long_ago = sim.now.timestamp() - 30 * 86400
        sim.erase(lane=ANN)
        sim.send(order("old", ANN), order("other"), at=long_ago)
        sim.send(order("slow clock", ANN), at=sim.now.timestamp() - 600)
        sim.run()
        assert sorted(send.calls) == ["other", "slow clock"]


def test_what_no_worker_has_read_yet_never_runs():
    with simulate(step("send", send := receiver())) as sim:
        sim.run()
        sim.stop()
        sim.send(order("before", ANN), BROKEN)
        sim.erase(lane=ANN)
        sim.send(order("after", ANN))
        sim.advance("1d")
        sim.run()
        assert (send.calls, sim.dead_letters()) == (["after"], [])


@pytest.mark.parametrize("wait", [{"delay": "30d"}, {"debounce": "30d"}])
def test_parked_events_take_their_marks_and_timers_with_them(wait):
    with simulate(step("send", send := receiver(), **wait)) as sim:
        sim.send(*(order(f"a{n}", ANN) for n in range(40)), order("z", "zed"))
        sim.run()
        sim.erase(lane=ANN)
        sim.run()
        sim.advance("10s")
        assert holders(sim) == set()
        sim.advance("31d")
        assert send.calls == ["z"]


@pytest.mark.parametrize("kind", ["idempotent", "keyed", "unsafe"])
def test_a_running_call_ends_and_nothing_follows_it(kind):
    states, mail = [], receiver()

    async def slow(event):
        states.append(dict(event.state))
        event.state["seen"] = event.key
        await asyncio.sleep(5)

    with simulate(step("slow", slow, kind), step("mail", mail, "unsafe")) as sim:
        sim.run()
        sim.send(order("a1", ANN), order("a2", ANN))
        run_until(sim, lambda: states)
        sim.erase(lane=ANN)
        sim.send(order("new", ANN))
        run_until(sim, lambda: mail.calls)
        sim.run()
        assert (states, mail.calls) == ([{}, {}], ["new"])


def test_an_event_in_doubt_is_named_and_never_called_again():
    with simulate(step("send", send := receiver(a1=[OSError("lost")]), "unsafe")) as sim:
        sim.send(order("a1", ANN))
        sim.run()
        assert erase(sim).found.in_doubt == [(("orders", 0, 0), "send")]
        sim.replay()
        sim.run()
        ended = next(record for record in sim.audit() if record["outcome"] == "erased")
        assert (ended["status"], ended["step"], ended["key"], send.calls) == ("in_doubt", "send", [], ["a1"])
        assert sim.status("a1") == "completed"


def test_once_per_still_holds():
    with simulate(step("welcome", send := receiver(), "unsafe", once_per="lane")) as sim:
        sim.send(order("a1", ANN))
        sim.run()
        sim.erase(lane=ANN)
        sim.send(order("a2", ANN))
        sim.run()
        assert send.calls == ["a1"]


@pytest.mark.parametrize("nth", range(1, 9))
@pytest.mark.parametrize("point", ["before_commit", "after_commit"])
def test_a_crash_in_the_middle_changes_nothing(point, nth, monkeypatch):
    monkeypatch.setattr(search, "_AT_ONCE", 3)
    monkeypatch.setattr(eraser, "_IN_A_COMMIT", 3)
    send = receiver(a0=[Reject("no")])
    with simulate(step("note", remember), step("send", send), options={"partitions": 1}) as sim:
        sim.send(*(order(f"a{n}", ANN) for n in range(8)))
        sim.run()
        sim.stop()
        sim.erase(lane=ANN)
        sim.send(order("z", "zed"))
        try:
            sim.crash(point, nth=nth)
        except semel.SemelError:
            assert nth > 4
        sim.run()
        sim.advance("1d")
        assert (holders(sim), {*send.calls}) == (set(), {"a0", "z"})


def test_items_of_a_split_record_are_told_apart():
    send = receiver(a=[Reject("no")], z=[Reject("no")])
    with simulate(step("send", send), split="items") as sim:
        sim.send({"items": [order("a", ANN), order("z", "zed")]}, {"items": ANN})
        sim.run()
        sim.erase(lane=ANN)
        sim.advance("1d")
        sim.replay()
        sim.run()
        assert (holders(sim), send.calls.count("a"), sim.status("z")) == (set(), 1, "completed")


def test_a_raised_key_version_makes_an_erased_key_new():
    with simulate(step("send", send := receiver())) as sim:
        sim.send(order("1"))
        sim.run()
        sim.erase("1")
        sim.run()
        sim.deploy(shop(step("send", send), key_version=2))
        sim.advance("1s")
        sim.send(order("1"))
        sim.run()
        assert send.calls == ["1", "1"]


def test_a_dry_run_counts_and_changes_nothing():
    with simulate(step("send", receiver(a2=[Reject("no")]))) as sim:
        sim.send(order("a1", ANN), order("a2", ANN), BROKEN, order("z", "zed"))
        sim.run()
        found = erase(sim, dry_run=True).found
        assert (len(found.keys), found.open, found.letters, len(found.unreadable)) == (2, {"failed": 1}, 2, 1)
        sim.advance("1d")
        assert (sim.status("a2"), len(sim.dead_letters())) == ("failed", 2)


def test_topics_of_an_earlier_release_are_set_or_no_time_is_promised(monkeypatch):
    async def refuse(topic, config):
        raise ConfigError("Kafka does not allow it.")

    with simulate() as sim:
        sim.run()
        log = sim._world.log
        del (
            log._configs["shop-orders-seen-changelog"]["max.compaction.lag.ms"],
            log._configs["shop-control"]["segment.ms"],
        )
        with monkeypatch.context() as patch:
            patch.setattr(log, "alter", refuse)
            report = erase(sim)
        assert report.within is None
        assert "--topic shop-control --add-config segment.ms=21600000" in report.deadline.refused["shop-control"]
        assert (erase(sim).within, erase(sim).deadline.changes) == (86400, {})


def test_bad_requests_are_refused():
    with Simulation(shop(key=["id", "kind"])) as sim:
        sim.run()
        for keys, lane, error in [((), None, "either"), (("a",), "b", "either"), (("a",), None, "has 2 parts")]:
            with pytest.raises(ConfigError, match=error):
                sim.erase(*keys, lane=lane)
        with pytest.raises(ConfigError, match="--reason: it has what is to be erased"):
            erase(sim, reason=f"request of {ANN}.")
        sim.run()
        assert "erase" not in sim.outcomes()


def test_a_rerun_under_way_leaves_the_lane_alone_and_keeps_nothing_of_it():
    save = receiver()
    with simulate(step("save", save), options={"partitions": 1}) as sim:
        sim.send(*(order(f"{lane[0]}{n}", lane) for lane in (ANN, *map(str, range(5))) for n in range(6)))
        sim.run()
        sim.rerun("save", rate="1/m")
        run_until(sim, lambda: len(save.calls) > 36)
        sim.send(order("a-live", ANN))
        run_until(sim, lambda: "a-live" in save.calls and any(ANN.encode() in r.value for r in changelog(sim, b"j")))
        assert erase(sim).found.repairing
        run_until(sim, lambda: "erase" in sim.outcomes())
        assert not any(
            ANN.encode() in (value or b"") for value in {r.key: r.value for r in changelog(sim, b"j")}.values()
        )
        save.calls.clear()
        sim.run()
        assert save.calls
        assert not [call for call in save.calls if call.startswith("a")]
        assert [repair["outcomes"]["erased"] > 0 for repair in sim.repairs() if repair["ended"]] == [True]
        sim.advance("1d")
        assert holders(sim) == set()


@pytest.mark.parametrize(
    ("data", "mentioned"),
    [
        (b'{"lane": "Zo\\u00eb-4", ', True),
        ("lane=Zoë-4&x".encode(), True),
        ("it is Zoë-4.".encode(), True),
        *((text.encode(), False) for text in ("Zoë-42", "Zoë-4.5", "Zoë-4-b", "van.Zoë-4", "zoë-4")),
    ],
)
def test_an_unreadable_record_must_have_the_value_as_a_word(data, mentioned):
    subject = Subject(shop().pipelines["orders"], [("Zoë-4",)])
    assert subject.mentioned_in(Record(0, 0, None, data, [])) is mentioned
