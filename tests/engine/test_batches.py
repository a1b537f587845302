"""Events cross batch steps in their batches, and one that needs more takes only its own lane out of them."""

import asyncio
import json

import pytest

import semel
from semel.steps import BulkStep, Publish
from semel_processors import Emit
from tests.engine.rig import changelog, order, run_until, said, simulate, step

ORDERS = [order(f"o{number}", lane=number % 7) for number in range(600)]
IDS = [each["id"] for each in ORDERS]


class Save(BulkStep):
    def __init__(self, *, seconds=0, refuses=(), cannot_read=(), outages=0):
        self.seconds, self.refuses, self.cannot_read, self.outages = seconds, refuses, cannot_read, outages
        self.prepared, self.saved, self.parts = [], [], []

    def prepare(self, events):
        ids = [event.value["id"] for event in events]
        if any(id in self.cannot_read for id in ids):
            raise semel.Reject("unreadable")
        self.prepared += ids
        return ids

    async def write(self, owner, prepared):
        ids = [id for part in prepared for id in part]
        await asyncio.sleep(self.seconds)
        if self.outages:
            self.outages -= 1
            raise semel.Unavailable("away")
        if any(id in self.refuses for id in ids):
            raise semel.Reject("refused")
        self.saved += ids
        self.parts.append(len(prepared))


def by_lane(ids):
    return sorted(ids, key=lambda id: int(id[1:]) % 7)


def outcomes(sim, key=None):
    return [record["outcome"] for record in sim.audit(key)]


def test_events_are_prepared_once_as_they_come_and_written_together():
    with simulate(("save", save := Save(), {}), partitions=1, partitioned=True) as sim:
        sim.send(*ORDERS, *ORDERS[:10])
        sim.run()
        assert (save.prepared, save.saved, save.parts) == (IDS, IDS, [3])
        assert outcomes(sim).count("completed") == 600
        assert sorted(outcomes(sim, "o3")) == ["completed", "duplicate"]
        assert {record["source"]["offset"] for record in sim.audit("o3")} == {3, 603}


@pytest.mark.parametrize("trouble", [{"seconds": 5}, {"outages": 3}], ids=["slower than a commit", "unavailable"])
def test_lanes_keep_their_order_when_their_events_leave_their_batches(trouble):
    with simulate(("save", save := Save(**trouble), {}), partitions=1, partitioned=True) as sim:
        sim.send(*ORDERS, times=2)
        sim.run()
        assert by_lane(save.saved) == by_lane(IDS)
        assert (outcomes(sim).count("completed"), outcomes(sim).count("duplicate")) == (600, 600)


@pytest.mark.parametrize(("where", "error"), [("refuses", "refused"), ("cannot_read", "unreadable")])
def test_one_bad_event_fails_alone_and_blocks_its_lane(where, error):
    with simulate(("save", save := Save(**{where: ["o300"]}), {}), partitions=1, partitioned=True) as sim:
        sim.send(*ORDERS, headers={"trace": "1"})
        sim.run()
        blocked = IDS[300::7]
        assert by_lane(save.saved) == by_lane([id for id in IDS if id not in blocked])
        assert said(sim, "o300", "failed") == error

        sim.send(order("o601", lane=300 % 7))
        sim.run()
        setattr(save, where, ())
        sim.retry("o300")
        sim.run()
        assert save.saved[-len(blocked) - 1 :] == [*blocked, "o601"]


def test_events_that_a_commit_had_to_store_outlast_a_crash():
    with simulate(("save", save := Save(seconds=5), {}), partitions=1, partitioned=True) as sim:
        sim.send(*ORDERS)
        sim.crash("after_effect", "save", keep_disk=False)
        assert sim.status("o599") == "processing"
        save.saved.clear()
        sim.run()
        assert by_lane(save.saved) == by_lane(IDS)


def published(sim):
    return [json.loads(message.value)["id"] for message in sim.published("out")]


def test_events_cross_several_steps_in_their_batches_and_are_never_stored():
    steps = ("save", save := Save(), {"when": "lane >= `0`"}), ("announce", Emit("out"), {})
    with simulate(*steps, partitions=1, partitioned=True, compare="lane") as sim:
        sim.send(*ORDERS)
        sim.run()
        assert (save.prepared, save.parts, published(sim), changelog(sim)) == (IDS, [3], IDS, [])
        assert outcomes(sim, "o599") == ["step_done", "completed"]


def test_the_rest_of_a_prepared_batch_arrives_when_one_lane_leaves_it():
    with simulate(("announce", Emit("out"), {"when": "id != 'o300'"}), partitions=1, partitioned=True) as sim:
        sim.send(*ORDERS)
        sim.run()
        assert by_lane(published(sim)) == by_lane([id for id in IDS if id != "o300"])


def test_a_batch_that_waits_behind_a_failed_call_arrives_whole():
    with simulate(("save", save := Save(seconds=0.05, outages=1), {}), partitions=1, partitioned=True) as sim:
        sim.send(ORDERS[0])
        run_until(sim, lambda: save.prepared)
        sim.send(*ORDERS[1:20])
        sim.run()
        assert by_lane(save.saved) == by_lane(IDS[:20])


@pytest.mark.parametrize("on_failure", ["block", "continue"])
def test_a_failed_event_takes_no_other_lane_out_of_its_batch(on_failure):
    save = Save(refuses=["bad"])
    with simulate(("save", save, {}), partitions=1, partitioned=True, on_failure=on_failure) as sim:
        sim.send(order("bad", "other"))
        sim.run()
        sim.send(*ORDERS)
        sim.run()
        assert (save.saved, save.parts) == (IDS, [3])


def test_nor_does_a_resume_that_discarded_older_events():
    with simulate(("save", save := Save(), {}), partitions=1, partitioned=True) as sim:
        sim.pause()
        sim.send(order("stale"))
        sim.advance("2h")
        sim.resume(discard_older="1h")
        sim.run()
        sim.send(*ORDERS)
        sim.run()
        assert (save.saved, save.parts) == (IDS, [3])


def test_a_record_is_published_once_though_its_event_cannot_finish_before_a_restart():
    answers = [False]

    def wanted(event):
        if event.value["id"] == 2 and not answers:
            raise semel.Unavailable("down")
        return event.value["id"] != 2 or answers.pop()

    with simulate(("announce", Emit("out"), {"when": wanted})) as sim:
        sim.pause()
        sim.send(order(1), order(2), order(3))
        sim.run()
        answers[:] = [False]
        sim.resume()
        sim.run(patience=2)
        sim.stop()
        answers[:] = [False] * 9
        sim.run()
        assert published(sim) == [1, 3]


def test_a_body_function_of_emit_has_its_lanes_state():
    def body(event):
        event.state["count"] = event.state.get("count", 0) + 1
        return {"id": event.state["count"]}

    with simulate(("announce", Emit("out", body=body), {})) as sim:
        sim.send(order("o1"), order("o2"))
        sim.run()
        assert published(sim) == [1, 2]


def test_a_subclass_of_emit_has_its_run_called():
    class Twice(Emit):
        async def run(self, event):
            await super().run(event)
            await super().run(event)

    with simulate(("announce", Twice("out"), {})) as sim:
        sim.send(order("o1"))
        sim.run()
        assert published(sim) == ["o1", "o1"]


def test_what_a_step_keeps_of_an_event_does_not_change():
    kept = []

    async def keep(event):
        kept.append((event, event.attempt, dict(event.results), event.idempotency_key))
        if event.attempt == 1:
            raise semel.Retry
        return len(kept)

    with simulate(step("first", keep), step("second", keep, "keyed")) as sim:
        sim.send(order("o1"))
        sim.run()
    assert [each[1:3] for each in kept] == [(1, {}), (2, {}), (1, {"first": 2}), (2, {"first": 2})]
    assert [(event, event.attempt, event.results, event.idempotency_key) for event, *_ in kept] == kept


@pytest.mark.parametrize("takes_batches", [True, False])
def test_a_batch_step_may_publish_to_several_topics(takes_batches):
    class Fork(Save):
        topics = ("out", "other")

        async def write(self, owner, prepared):
            records = [(None, json.dumps({"id": id}).encode(), []) for part in prepared for id in part]
            return [Publish(topic, records) for topic in self.topics]

    (fork := Fork()).takes_batches = takes_batches
    with simulate(("fork", fork, {}), partitions=1) as sim:
        sim.send(order(1), order(2))
        sim.run()
        assert (published(sim), len(sim.published("other"))) == ([1, 2], 2)
