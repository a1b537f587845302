"""Schedules, on a virtual clock."""

import asyncio
from datetime import datetime
from itertools import islice

import pytest

import semel
from semel.operations.trigger import trigger
from semel.sources import Cron
from semel.sources.cron import written
from semel.sources.schedule import Schedule
from semel.testing import Simulation
from semel.testing.loop import VirtualLoop
from tests.sources.rig import Rig, warnings


def instant(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("schedule", "after", "ticks"),
    [
        ("30 2 * * *", "2027-03-27T00:00Z", ["03-27T01:30", "03-28T01:00", "03-29T00:30"]),
        ("30 2 * * *", "2027-10-30T00:00Z", ["10-30T00:30", "10-31T00:30", "11-01T01:30"]),
        ("0 30 2 * * *", "2027-10-30T00:00Z", ["10-30T00:30", "10-31T00:30", "11-01T01:30"]),
        ("0,30 2,3 * * *", "2027-03-28T00:00Z", ["03-28T01:00", "03-28T01:30", "03-29T00:00"]),
        ("0 9 * * 0", "2027-03-25T12:00Z", ["03-28T07:00"]),
        ("15 * * * *", "2027-10-31T02:40+01:00", ["10-31T02:15", "10-31T03:15"]),
        ("15 * * * *", "2027-10-31T01:40+02:00", ["10-31T00:15", "10-31T01:15", "10-31T02:15"]),
        ("0 12 * * *", "2027-10-30T12:00+02:00", ["10-31T11:00", "11-01T11:00"]),
        ("50 2 * * *", "2027-10-31T02:20+01:00", ["11-01T01:50"]),
        ("@daily", "2027-10-31T00:00+02:00", ["10-31T23:00"]),
    ],
)
def test_clock_changes_in_paris_neither_drop_nor_double_a_tick(schedule, after, ticks):
    expected, last = [f"2027-{tick}:00Z" for tick in ticks], instant(after)
    paris = Schedule(schedule, "Europe/Paris")
    assert [written(tick) for tick in islice(paris.after(last), len(ticks))] == expected
    assert [written(last := next(paris.after(last))) for _ in ticks] == expected


def virtually(story, source=None, **options):
    loop = VirtualLoop(instant("2027-01-01T08:59:30Z"))
    rig = Rig(source or Cron("0 * * * *"), now=loop.now, **{"key": "at"} | options)
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.run(story(rig))
    return rig


def hours(rig):
    return [int(at[11:13]) for at in rig.all("at")]


async def serve(rig, seconds):
    async with rig.serving():
        await asyncio.sleep(seconds)


def effects(rig, key):
    app = semel.App("app", broker="127.0.0.1:1")
    app.pipeline("p", topic="p", key=key, remember="30d").idempotent("job")(lambda event: None)
    with Simulation(app) as sim:
        calls = sim.replace("job")
        sim.send(*rig.values)
        sim.run()
        return len(calls)


def test_two_workers_with_clocks_apart_give_one_effect_per_tick():
    async def story(rig):
        async with rig.serving(), rig.serving(skew=2):
            await asyncio.sleep(3700)

    rig = virtually(story)
    assert hours(rig) == [9, 9, 10, 10]
    assert rig.values[0] == {"at": "2027-01-01T09:00:00Z", "by": "schedule", "manual": False, "reason": None}
    assert effects(rig, "at") == 2


@pytest.mark.parametrize(("catch_up", "sent"), [(None, [13]), ("2h", [12, 13]), ("1d", [10, 11, 12, 13])])
def test_missed_ticks_are_sent_within_catch_up_though_the_topic_has_expired(catch_up, sent, caplog):
    async def story(rig):
        await serve(rig, 60)
        await rig.expire()
        await asyncio.sleep(4 * 3600)
        await serve(rig, 10)
        await serve(rig, 10)

    assert hours(virtually(story, Cron("0 * * * *", catch_up=catch_up))) == sent
    assert sum("ticks from 2027-01-01T10:00:00Z" in line for line in warnings(caplog)) == (catch_up != "1d")


@pytest.mark.parametrize("change", ["the mark is lost", "the schedule is new"])
def test_nothing_old_is_sent_without_a_mark_of_this_schedule(change):
    async def story(rig):
        await serve(rig, 60)
        if change == "the mark is lost":
            await rig.expire("app-p-source")
        else:
            rig.pipeline.source = Cron("*/30 * * * *", catch_up="1d")
        await asyncio.sleep(4 * 3600)
        await serve(rig, 10)

    assert hours(virtually(story, Cron("0 * * * *", catch_up="1d"))) == [9]


@pytest.mark.parametrize("trouble", ["Kafka is away", "nobody leads"])
def test_a_tick_that_falls_in_an_outage_comes_after_it(trouble, caplog):
    async def story(rig):
        async with rig.serving():
            await asyncio.sleep(10)
            rig.log.away, rig.leads = trouble == "Kafka is away", trouble != "nobody leads"
            await asyncio.sleep(200)
            assert not rig.records
            rig.log.away, rig.leads = False, True
            await asyncio.sleep(5)

    assert hours(virtually(story)) == [9]
    assert len(warnings(caplog)) == (trouble == "Kafka is away")


def test_a_trigger_is_dropped_on_a_day_that_has_run():
    key = "day(at, 'Europe/Paris')"

    async def story(rig):
        await serve(rig, 60)
        for at in "2027-01-01T22:59Z", "2027-01-01T23:01Z":
            await trigger(rig.log, rig.settings, rig.pipeline, instant(at), "ada")

    rig = virtually(story, key=key)
    assert rig.all("by") == ["schedule", "ada", "ada"]
    assert effects(rig, key) == 2


async def test_a_trigger_that_start_latest_would_pass_over_is_refused():
    rig = Rig(Cron("@daily"), key="at", start="latest")
    with pytest.raises(semel.SemelError, match=r"no worker has begun.*Nothing was sent"):
        await trigger(rig.log, rig.settings, rig.pipeline, 0, "ada")
    assert not rig.records
