"""A deploy cannot make a finished step look unfinished, whichever versions run side by side."""

import json
import sqlite3
from contextlib import closing

import pytest

import semel
from semel.log import TopicPartition
from semel.testing import views
from semel_processors import Sql, Transactional
from tests.engine.rig import app_of, order, receiver, simulate, step
from tests.faults.rig import once
from tests.support.workers import semel as command

OPEN = "shop-orders-open-changelog"


def deploy(sim, *steps, **options):
    sim.stop()
    sim._pipelines["orders"] = app_of(*steps, **options).pipelines["orders"]


def failing(times=1):
    return receiver(x=[semel.Reject("no")] * times)


@pytest.mark.parametrize(
    "make",
    [
        lambda url: Sql(url, statement="INSERT INTO sales VALUES (1)"),
        lambda url: Transactional(
            lambda _, database: database.execute("INSERT INTO sales VALUES (1)").rowcount, url=url
        ),
    ],
    ids=["sql", "transactional"],
)
def test_a_step_with_an_inbox_is_not_renamed_without_was(make, tmp_path):
    url, last = f"sqlite:///{tmp_path}/shop.db", step("last", failing())
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database, simulate(("sell", make(url), {}), last) as sim:
        database.execute("CREATE TABLE sales (n)")
        sim.send(order("x"))
        sim.run()
        with pytest.raises(semel.ConfigError, match='was = "sell"'):
            sim.deploy(app_of(("book", make(url), {}), last))
        sim.deploy(app_of(("book", make(url), {"was": "sell"}), last))
        sim.retry("x")
        sim.run()
        assert (sim.status("x"), database.execute("SELECT * FROM sales").fetchall()) == ("completed", [(1,)])


@pytest.mark.parametrize("on_failure", ["block", "continue"])
@pytest.mark.parametrize("kind", ["unsafe", "keyed"])
def test_a_step_that_is_renamed_without_was_is_refused_until_the_pipeline_says_what_became_of_it(kind, on_failure):
    email, book = receiver(), failing()
    with simulate(step("email", email, kind), step("book", book), on_failure=on_failure) as sim:
        sim.send(order("x"))
        sim.run()
        deploy(sim, step("book", book), step("mail", email, kind), on_failure=on_failure)
        sim.retry("x")
        with pytest.raises(semel.ConfigError, match=r'renamed to "mail".*was = "email".*removed_steps = \["email"\]'):
            sim.run()
        deploy(sim, step("book", book), step("mail", email, kind, was="email"), on_failure=on_failure)
        sim.run()
        assert (email.calls, sim.status("x")) == (["x"], "completed")


def test_a_call_that_is_in_doubt_is_not_made_again_under_another_name():
    email = receiver(x=[TimeoutError()])
    with simulate(step("email", email, "unsafe")) as sim:
        sim.send(order("x"))
        sim.run()
        deploy(sim, step("mail", email, "unsafe"))
        with pytest.raises(semel.ConfigError, match='was = "email"'):
            sim.run()
        assert email.calls == ["x"]


def test_a_step_that_is_removed_in_one_deploy_and_comes_back_renamed_in_the_next_is_refused():
    email, book = receiver(), failing()
    with simulate(step("email", email, "unsafe"), step("book", book, "unsafe")) as sim:
        sim.send(order("x"))
        sim.run()
        deploy(sim, step("book", book, "unsafe"))
        sim.run()
        deploy(sim, step("mail", email, "unsafe"), step("book", book, "unsafe"))
        with pytest.raises(semel.ConfigError, match='was = "email"'):
            sim.run()


def test_a_step_that_is_declared_removed_makes_way_for_a_new_one_and_stays_done_for_the_old_version():
    email, text, book = receiver(), receiver(), failing(2)
    old = step("email", email, "unsafe"), step("book", book)
    with simulate(*old) as sim:
        sim.send(order("x"))
        sim.run()
        deploy(sim, step("text", text, "unsafe"), step("book", book), removed_steps=["email"])
        sim.retry("x")
        sim.run()
        deploy(sim, *old)
        sim.retry("x")
        sim.run()
        assert (email.calls, text.calls, sim.status("x")) == (["x"], ["x"], "completed")


def test_a_step_cannot_be_both_there_and_removed():
    with pytest.raises(semel.ConfigError, match='"email" is in removed_steps too'):
        app_of(step("mail", receiver(), was="email"), removed_steps=["email"])


def test_a_renamed_once_per_step_is_refused_though_no_event_is_open():
    email = receiver()
    with simulate(step("email", email, "unsafe", once_per="lane")) as sim:
        sim.send(order("x"))
        sim.run()
        deploy(sim, step("mail", email, "unsafe", once_per="lane"))
        sim.send(order("y"))
        with pytest.raises(semel.ConfigError, match='was = "email"'):
            sim.run()
        assert email.calls == ["x"]


def test_a_second_rename_of_a_once_per_step_has_to_keep_the_oldest_name_first():
    email = receiver()
    with simulate(step("mail", email, "unsafe", once_per="lane", was="email")) as sim:
        sim.send(order("x"))
        sim.run()
        deploy(sim, step("post", email, "unsafe", once_per="lane", was=["mail", "email"]))
        sim.send(order("y"))
        with pytest.raises(semel.ConfigError, match='Put "email" first in its `was`'):
            sim.run()
        deploy(sim, step("post", email, "unsafe", once_per="lane", was=["email", "mail"]))
        sim.run()
        assert (email.calls, sim.status("y")) == (["x"], "completed")


def test_a_was_that_would_change_the_idempotency_key_of_an_open_call_is_refused():
    charge = receiver()
    with simulate(step("charge", charge, "keyed")) as sim:
        sim.send(order("x"))
        sim.crash("after_effect")
        deploy(sim, step("charge", charge, "keyed", was="pay"))
        with pytest.raises(semel.ConfigError, match="Remove its `was`"):
            sim.run()
        assert charge.calls == ["x"]


def test_renames_that_could_double_nothing_need_no_word():
    email, book = receiver(), failing()
    with simulate(step("look", receiver()), step("book", book), step("email", email, "unsafe")) as sim:
        sim.send(order("x"))
        sim.run()
        deploy(sim, step("find", receiver()), step("book", book), step("email", email, "unsafe"))
        sim.retry("x")
        sim.run()
        deploy(sim, step("find", receiver()), step("book", book), step("mail", email, "unsafe"))
        sim.send(order("y"))
        sim.run()
        assert email.calls == ["x", "y"]


@pytest.mark.parametrize("on_failure", ["block", "continue"])
@pytest.mark.parametrize("ending", [None, TimeoutError()], ids=["done", "in doubt"])
def test_a_worker_of_the_old_version_knows_what_the_renamed_step_has_done(ending, on_failure):
    email, book = receiver(x=[ending]), failing()
    with simulate(step("mail", email, "unsafe", was="email"), step("book", book), on_failure=on_failure) as sim:
        sim.send(order("x"))
        sim.run()
        deploy(sim, step("email", email, "unsafe"), step("book", book), on_failure=on_failure)
        sim.advance("1m")
        sim.resolve("x", done=True) if ending else sim.retry("x")
        sim.run()
        assert email.calls == ["x"]
        assert [event.step for event in sim.open_events()] == (["book"] if ending else [])


def test_a_worker_of_the_old_version_runs_beside_one_that_has_added_a_step():
    email, text, book = receiver(), receiver(), failing()
    old = step("book", book), step("email", email, "unsafe")
    with simulate(step("text", text, "unsafe"), *old) as sim:
        sim.send(order("x"))
        sim.run()
        deploy(sim, *old)
        sim.retry("x")
        sim.run()
        assert (text.calls, email.calls) == (["x"], ["x"])


def test_check_and_the_worker_both_refuse_a_rename_on_kafka(rig):
    pipeline = rig.pipeline("p", rig.unsafe("p", name="email"), rig.put("later", "{id}/{missing}", name="book"))
    rig.send_ids("p", [1])
    rig.run()
    pipeline["steps"][0]["name"] = "mail"
    rig.send_ids("p", [1])
    assert 'was = "email"' in rig.run(exit_code=2)
    checked = command("-A", rig.directory / "app-2.toml", "check")
    assert (checked.returncode, 'was = "email"' in checked.stderr) == (2, True)
    assert rig.effects("p") == once([1])


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        (b"p", lambda fields: fields | {"later": 1}),
        (b"e", lambda fields: fields | {"later": 1}),
        (b"e", lambda fields: fields | {"status": "later"}),
        (b"l", lambda fields: [*fields, "later"]),
    ],
    ids=["progress", "entry", "status", "lane"],
)
def test_a_ledger_of_a_later_release_asks_for_an_upgrade(kind, change):
    book = failing()
    with simulate(step("book", book)) as sim:
        sim.send(order("x"))
        sim.run()
        sim.pause()  # so that the event is still open, and the next worker loads it
        sim.retry("x")
        sim.stop()
        log = sim._world.log
        [(key, value)] = [pair for pair in views.table(log, OPEN).items() if pair[0].startswith(kind)]
        line, *rest = value.split(b"\n", 1)
        later = b"\n".join([json.dumps(change(json.loads(line))).encode(), *rest])
        log.write({TopicPartition(OPEN, 0): [(key, later, ())]})
        with pytest.raises(semel.ConfigError, match="Upgrade semel"):
            sim.run()
