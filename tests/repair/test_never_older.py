"""Ways in which a rerun could lose sight of a lane's latest write."""

import pytest

import semel
from tests.engine.rig import run_until, step
from tests.repair.rig import Shop, delayed_rerun, ids, order, series


@pytest.mark.parametrize("crash", [False, True])
def test_one_that_overwrites_is_not_set_aside(crash):
    with Shop(on_failure="continue") as shop:
        shop.live(*series("a", 3))
        shop.fix()
        shop.broken = {("save", "a0")}
        shop.rerun("save")
        shop.run()
        if crash:
            shop.crash(keep_disk=False)
        shop.live(order("a3"))
        shop.broken.clear()
        shop.retry("a0")
        shop.run()
        assert shop.saves == ["a0", "a1", "a2", "a3"]


def test_one_that_does_not_overwrite_is_set_aside():
    with Shop(on_failure="continue") as shop:
        shop.live(*series("a", 2))
        shop.fix()
        shop.broken = {("email", "a0")}
        shop.rerun("email", allow_repeat=True)
        shop.live(order("a2"))
        assert sorted(shop.emails) == ["a1", "a2"]


def test_it_follows_what_a_version_with_another_last_step_ran_before_its_start():
    with Shop("email", "save") as shop:
        shop.live(order("a0"))
        with delayed_rerun(shop, "save"):
            shop.live(order("a1"))
            shop.deploy(shop.app("save", "email"))
            shop.fix()
        assert shop.saves == ["a0", "a1"]


def test_it_knows_its_step_by_the_name_that_a_later_version_gave_it():
    with Shop() as shop:
        first, renamed = shop.app(), shop.app(step("store", shop.save, was="save"), "email")
        shop.deploy(renamed)
        shop.broken = {("email", "b0")}
        shop.live(order("a0"), order("b0", "b"))
        shop.deploy(first)
        with delayed_rerun(shop, "save"):
            shop.deploy(renamed)
            shop.live(order("a1"))
            shop.deploy(first)
            shop.fix()
        shop.discard("b0")
        shop.run()
        assert shop.saves == ["a0", "a1", "b0"]


def test_an_event_that_only_ended_before_its_start_is_not_taken_for_the_latest():
    with Shop("save", ("email", {"delay": "1h"})) as shop:
        shop.live(order("a0"))
        shop.broken = {("email", "a1")}
        shop.live(order("a1"))
        with delayed_rerun(shop, "save"):
            shop.deploy(shop.app("email", "save"))
            shop.run()
            shop.fix()
        shop.discard("a1")
        shop.run()
        assert shop.saves == ["a0", "a1"]


def test_an_event_that_gave_way_before_its_start_gives_way_again():
    with Shop(("save", {"debounce": "10s"})) as shop:
        shop.live(order("a0"))
        shop.advance("1m")
        with delayed_rerun(shop, "save"):
            shop.live(order("a1"), order("a2"))
            shop.advance("1m")
            shop.fix()
        assert shop.saves == ["a0", "a2"]


def test_a_batch_that_ran_before_its_start_keeps_its_order_though_one_event_had_a_second_attempt():
    app, saves = semel.App("shop", broker="127.0.0.1:1", partitions=2), []
    orders = app.pipeline("orders", topic="orders", key="id", order_by="lane", remember="1d", start="earliest")

    @orders.batch("save", kind="idempotent", size=10)
    async def save(events):
        if events[0].key == ("a1",) and events[0].attempt == 1 and len(saves) == 1:
            return [semel.Retry("not yet", after="10s")] * len(events)
        saves.extend(event.key[0] for event in events)
        return None

    orders.idempotent("last")(lambda event: None)
    with Shop() as shop:
        shop.deploy(app)
        shop.live(order("a0"))
        with delayed_rerun(shop, "save"):
            shop.send(order("a1"), order("a2"))
            shop.advance("1m")
        assert saves == ["a0", "a1", "a2"] * 2


@pytest.mark.parametrize(("on_failure", "count"), [("block", 50), ("continue", 3)])
def test_open_events_keep_their_order_though_the_first_was_spared_a_step(on_failure, count):
    first = step("first", lambda event: None, when="id != 'a0'")
    with Shop(first, ("save", {"tags": ["save"]}), "email", on_failure=on_failure) as shop:
        events = series("a", count)
        shop.broken = {("email", id) for id in ids(events)}
        shop.pause(tag="save")
        shop.live(*events)
        shop.resume()
        shop.run()
        shop.fix()
        shop.rerun("first", "save")
        shop.broken.clear()
        for event in shop.open_events():
            if event.status == "failed":
                shop.retry(event.key)
        shop.run()
        assert shop.saves == ids(events)


@pytest.mark.parametrize("lost", ["a1", "a2"])
def test_it_follows_an_open_event_whose_audit_record_kafka_has_lost(lost):
    with Shop("save", ("email", {"delay": "30s"})) as shop:
        shop.live(*series("a", 3))
        shop.lose_audit("key", [lost])
        shop.fix()
        shop.rerun("save", partial=True)
        shop.advance("1m")
        assert shop.saves == ["a0", "a1", "a2"]


def test_an_event_that_ran_a_last_step_with_debounce_does_not_give_way_in_a_rerun():
    with Shop(("save", {"debounce": "10s"})) as shop:
        sent = shop.now.timestamp()
        for number in range(2):  # the second is late in coming
            shop.send(order(f"a{number}"), at=sent + number)
            shop.advance("1m")
        shop.rerun("save")
        shop.run()
        assert shop.saves == ["a0", "a1"] * 2


class Wordy(Shop):
    """The first save of `z1` returns what cannot be stored, so it fails with its row written."""

    async def save(self, event):
        await super().save(event)
        return object() if event.value["id"] == "z1" and self.saves.count("z1") == 1 else None


def test_it_follows_an_event_that_failed_after_its_write_before_its_start():
    with Wordy("save") as shop:
        shop.live(order("z0", "z"))
        with delayed_rerun(shop, "save"):
            shop.live(order("z1", "z"))
        shop.retry("z1")
        shop.run()
        assert shop.saves == ["z0", "z1", "z0", "z1"]


def test_it_follows_an_event_that_fails_after_its_write_while_it_runs():
    with Wordy("save") as shop:
        shop.live(order("z0", "z"), *(order(f"z-{n}", "z") for n in range(12)))
        shop.rerun("save", rate="2/s")
        run_until(shop, lambda: shop.saves.count("z0") == 2)
        shop.send(order("z1", "z"))
        shop.run()
        shop.retry("z1")
        shop.run()
        assert shop.rows["z"][0] == "z1"
