"""A repartition that is killed, overtaken by another or met by a worker, before each of its writes."""

import itertools

import pytest

from semel.core.errors import ConfigError, SemelError
from tests.repartition.story import check_the_rest, live_through
from tests.repartition.yard import Killed, Yard, killing, repartition_of, set_partitions

long = pytest.mark.long


def at_each_write(case, before, after, *, every=1, **options):
    """`case` returns False once the repartition has no write with that number."""
    for point in itertools.count(0, every):
        with Yard(partitions=before, **options) as yard:
            live_through(yard, routed=not options.get("partitioned"))
            if options.get("partitioned"):
                yard.log.grow("orders", after)
            if not case(yard, point):
                assert point > 20
                return
            check_the_rest(yard)


def kill(yard, partitions, point):
    try:
        yard.wait(repartition_of(yard, partitions, before=killing(point)).run())
    except Killed:
        return True
    return False


def has_copy(yard):
    return bool(yard.log.records("shop-orders-ledger-copy"))


@pytest.mark.parametrize(
    ("before", "after", "options"),
    [
        (2, 3, {"every": 3}),
        *(pytest.param(*each, marks=long) for each in [(2, 3, {}), (4, 2, {}), (2, 5, {"partitioned": True})]),
    ],
)
def test_it_is_killed_at_each_write_and_run_again(before, after, options):
    def case(yard, point):
        if killed := kill(yard, after, point):
            if has_copy(yard):
                with pytest.raises(ConfigError, match=f"`semel repartition orders --partitions {after}`"):
                    yard.run()
                assert yard.holdups()[0].cause.startswith("a repartition has not finished")
            yard.repartition(after)
            assert not has_copy(yard)
        return killed

    at_each_write(case, before, after, **options)


@long
@pytest.mark.parametrize("instead", [2, 5])
def test_a_second_run_may_ask_for_another_number_or_the_old_one(instead):
    def case(yard, point):
        if killed := kill(yard, 3, point):
            yard.repartition(instead)
            assert len(yard.log.records("shop-orders-seen-changelog")) == instead
        return killed

    at_each_write(case, 2, 3)


@long
@pytest.mark.parametrize("second", range(4, 26, 3))
def test_the_second_run_is_killed_too(second):
    def case(yard, point):
        if killed := kill(yard, 3, point):
            kill(yard, 3, second)
            yard.repartition(3)
        return killed

    at_each_write(case, 2, 3, every=2)


@long
def test_without_its_copy_a_half_made_ledger_is_refused():
    refused = 0
    for point in itertools.count():
        with Yard(partitions=2) as yard:
            live_through(yard)
            kill(yard, 3, point + 1)
            kill(yard, 3, 8)  # a second run that starts from the copy deletes `seen` again
            if not has_copy(yard) and refused:
                return
            if has_copy(yard):
                yard.log.delete("shop-orders-ledger-copy")
            try:
                yard.repartition(3)
            except SemelError as error:
                assert "is not whole" in str(error)
                refused += 1
                continue
            check_the_rest(yard)
            assert point < 40


@pytest.mark.parametrize("every", [5, pytest.param(1, marks=long)])
def test_another_repartition_runs_to_its_end_before_any_write(every):
    def case(yard, point):
        count, overtaken = itertools.count(), []

        async def before(_):
            if next(count) == point:
                overtaken.append(await repartition_of(yard, 5).run())

        try:
            yard.wait(repartition_of(yard, 3, before=before).run())
        except SemelError as error:
            assert "another repartition" in str(error)
            yard.repartition(5)  # as it says. It may have made an empty copy before it learnt of the other
        set_partitions(yard, len(yard.log.records("shop-orders-seen-changelog")))
        return bool(overtaken)

    at_each_write(case, 2, 3, every=every)


@pytest.mark.parametrize(
    ("configured", "every"), [(None, 6), *(pytest.param(each, 1, marks=long) for each in (2, 3, None))]
)
def test_a_worker_that_cannot_see_the_copy_starts_before_any_write(configured, every, monkeypatch):
    """So does one of a release that knows of none. It makes the topics that are missing, and may run nothing twice."""

    async def blind(*_):
        pass

    monkeypatch.setattr("semel.layout.repartition_under_way", blind)

    def case(yard, point):
        count, started = itertools.count(), []

        async def before(_):
            if next(count) == point:
                started.append(point)
                set_partitions(yard, configured)
                try:
                    await yard._world.run()
                except SemelError as error:
                    assert "semel repartition" in str(error)
                await yard._world.stop()

        try:
            yard.wait(repartition_of(yard, 3, before=before).run())
        except SemelError as error:
            assert "A worker or another repartition" in str(error)
        yard.repartition(3)
        return bool(started)

    at_each_write(case, 2, 3, every=every)
