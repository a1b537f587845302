import pytest

import semel
from semel.testing import Simulation
from tests.testing.shop import order, shop


@pytest.fixture
def effects():
    return []


@pytest.fixture
def version(effects):
    """Each step is a name, which is its effect too, or a name and a dict with its `effect` and its options."""

    def add(orders, name, effect=None, **options):
        @orders.unsafe_to_repeat(name, **options)
        async def act(event):
            if text := effect(event) if callable(effect) else effect or name:
                effects.append(f"{text} {event.key[0]}")
            return name

    def version(*steps, **options):
        app, orders = shop(**options)
        for name, own in (step if isinstance(step, tuple) else (step, {}) for step in steps):
            add(orders, name, **own)
        return app

    return version


@pytest.fixture
def sweep(effects):
    def sweep(old, new):
        with Simulation(old) as sim:
            return sim.crash_everywhere(order("a"), observe=lambda: effects, reset=effects.clear, then=new)

    return sweep


def test_an_open_event_goes_on_in_the_new_version(version, effects):
    with Simulation(version("charge", ("mail", {"delay": "1h"}))) as sim:
        sim.send(order("a"))
        sim.run()
        sim.deploy(version(("pay", {"was": "charge"}), ("mail", {"delay": "1h", "effect": "new mail"}), "ship"))
        assert effects == ["charge a"]
        sim.send(order("a"), order("b"))
        sim.run()
        sim.advance("61m")
    assert sorted(effects) == ["charge a", "new mail a", "new mail b", "pay b", "ship a", "ship b"]


@pytest.mark.parametrize(
    ("steps", "options", "message"),
    [
        (["pay", "mail"], {}, 'was = "charge"'),
        (["charge", "mail"], {"key": "user"}, "key_version"),
        (["charge", "mail"], {"partitions": 3}, "partitions"),
    ],
)
def test_a_refused_version_raises_and_the_present_one_stays(version, effects, steps, options, message):
    with Simulation(version("charge", ("mail", {"delay": "1h"}))) as sim:
        sim.send(order("a"))
        sim.run()
        with pytest.raises(semel.ConfigError, match=message):
            sim.deploy(version(*steps, **options))
        sim.run()
        sim.advance("61m")
    assert effects == ["charge a", "mail a"]


def test_replacements_and_overrides_carry_over_by_name(version, effects):
    def with_crm(app):
        @app.resource
        def crm():
            yield "real"

        app.pipelines["orders"].idempotent("use")(lambda event: effects.append(crm.value))
        return app

    with Simulation(with_crm(version("charge"))) as sim:
        calls = sim.replace("charge")
        sim.override("crm", "fake")
        sim.deploy(with_crm(version(("pay", {"was": "charge"}), "mail")))
        sim.send(order("a"))
        sim.run()
    assert (len(calls), effects) == (1, ["mail a", "fake"])


def test_a_new_pipeline_that_starts_at_latest_sees_what_is_sent(version, effects):
    new = version("charge")
    refunds = new.pipeline("refunds", topic="refunds", key="id", remember="1d", start="latest")
    refunds.idempotent("refund")(lambda event: effects.append("refund"))
    with Simulation(version("charge")) as sim:
        sim.run()
        sim.deploy(new)
        sim.send(order("a"), pipeline="refunds")
        sim.run()
    assert effects == ["refund"]


@pytest.mark.parametrize(
    ("steps", "options"),
    [
        (["check", "charge", "mail", "ship"], {}),
        (["mail"], {"removed_steps": ["charge"]}),
        (["charge", "ship"], {"removed_steps": ["mail"]}),
        ([("pay", {"was": "charge"}), ("mail", {"effect": "new mail"}), "ship"], {}),
    ],
    ids=["adds", "removes", "adds and removes", "renames, changes and adds"],
)
def test_a_sound_deploy_passes(version, sweep, steps, options):
    report = sweep(version("charge", "mail"), version(*steps, **options))
    assert report and len(report.crashes) > 20


def test_a_step_that_is_passed_off_as_new_doubles(version, sweep):
    report = sweep(version("charge", "mail"), version(("pay", {"effect": "charge"}), "mail", removed_steps=["charge"]))
    assert {each for crash in report.faults for each in crash.doubled} == {"'charge a'"}


def test_an_effect_that_moves_to_a_later_step_doubles_though_its_form_changes(version, sweep):
    nothing = {"effect": lambda event: None}
    report = sweep(version("charge", ("mail", nothing)), version(("charge", nothing), ("mail", {"effect": "pay"})))
    assert "doubled: an effect in both its old form and its new, among 'charge a', 'pay a'" in str(report)


def test_an_effect_that_moves_to_an_earlier_step_is_lost(version, sweep):
    nothing = {"effect": lambda event: None}
    report = sweep(version(("charge", nothing), "mail"), version(("charge", {"effect": "new mail"}), ("mail", nothing)))
    assert any("mail a" in "".join(crash.lost) for crash in report.faults)


def test_an_added_step_that_passes_over_an_old_result_loses_its_effect(version, sweep):
    new = version(("pay", {"was": "charge", "effect": "charge"}), "mail")
    ship = version(("ship", {"effect": lambda event: event.results["pay"] == "pay" and "ship"}))
    new.pipelines["orders"].stages += ship.pipelines["orders"].stages
    assert {lost for crash in sweep(version("charge", "mail"), new).faults for lost in crash.lost} == {"'ship a'"}


def test_a_deploy_that_is_refused_after_some_crash_says_which(version, sweep):
    with pytest.raises(semel.ConfigError, match=r'then, after a crash at .*was = "charge"'):
        sweep(version("charge", "mail"), version("pay", "mail"))


@pytest.mark.parametrize(
    ("before", "runs"),
    [("deploy", True), ("crash deploy", True), ("stop", False), ("crash", False), ("deploy stop", False)],
)
def test_advance_runs_a_deployed_version_but_no_worker_that_was_ended(version, effects, before, runs):
    new = version(("nudge", {"delay": "10m", "effect": "new"}))
    with Simulation(version(("nudge", {"delay": "10m"}))) as sim:
        sim.send(order("o1"))
        sim.run()
        for action in before.split():
            sim.deploy(new) if action == "deploy" else getattr(sim, action)()
        sim.advance("11m")
        assert effects == ["new o1"] * runs
        sim.run()
        assert len(effects) == 1
