"""The supervisor's rules that need no Kafka."""

import asyncio
import os
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from prometheus_client.core import GaugeMetricFamily

import semel
from semel.cli import main, resources
from semel.cli.run import run
from semel.cli.supervisor.cpus import usable_cpus
from semel.cli.supervisor.link import Beat, Rest, Scrape, framed, messages
from semel.cli.supervisor.scraping import merged
from semel.cli.supervisor.supervisor import Supervisor
from semel.ledger.directories import own_directory
from semel.web.metrics import OwnersGauge


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("cgroup", "files", "cpus"),
    [
        (None, {}, 8),
        ("0::/", {"cpu.max": "max 100000\n"}, 8),
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/", {"cpu.max": "1600000 100000\n"}, 8),
        ("0::/pod/app", {"pod/cpu.max": "150000 50000\n", "pod/app/cpu.max": "400000 100000\n"}, 3),
        ("0::/pod/app", {"other/cpu.max": "100000 100000\n"}, 8),
        ("4:memory:/a:b\n2:cpu,cpuacct:/docker/1f\n0::/", version_1("cpu,cpuacct", 400000), 4),
        ("2:cpu:/app", version_1("cpu", -1) | version_1("cpu/app", 200000), 2),
        ("2:cpu:/", version_1("cpu", -1), 8),
    ],
)
def test_auto_follows_the_least_of_the_affinity_and_the_quotas(cgroup, files, cpus, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": cgroup} if cgroup else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cpus(tmp_path) == cpus


def test_the_flag_goes_before_the_variable(monkeypatch):
    def workers(*arguments):
        return run.make_context("run", list(arguments)).params["workers"]

    assert workers() == 1
    monkeypatch.setenv("SEMEL_WORKERS", "3")
    assert (workers(), workers("--workers", "5"), workers("--workers", "auto")) == (3, 5, usable_cpus())


@pytest.mark.parametrize("text", ["0", "-1", "1.5", "many", "257", "²", "9" * 5000], ids=lambda text: text[:4])
def test_a_count_that_will_not_do_is_refused(text):
    result = CliRunner().invoke(main, ["run"], env={"SEMEL_WORKERS": text})
    assert result.exit_code == 2
    assert "SEMEL_WORKERS" in result.output and "Write a number from 1 to 256, or auto." in result.output


def test_a_worker_has_its_own_folder_in_any_order_and_never_a_siblings(tmp_path):
    with ExitStack() as held:
        taken = [held.enter_context(own_directory(tmp_path, "shop", (n, 3))).parent.name for n in (3, 1, 1, 2, 3)]
    assert taken == ["ledgers-3", "ledgers", "ledgers-4", "ledgers-2", "ledgers-6"]


@pytest.mark.parametrize(("owned", "reporters"), [({("p", 0), ("p", 1)}, ["2"]), ({("p", 0)}, ["1", "2"])])
def test_a_partition_that_two_workers_claim_is_reported_by_the_later_generation(owned, reporters):
    def scrape(generation, owned):
        return Scrape(
            generation, owned, [OwnersGauge("semel_open_events", "", 5), GaugeMetricFamily("semel_kafka_up", "", 1)]
        )

    families = merged([], {"1": scrape(4, owned), "2": scrape(5, {("p", 1)})})
    found = {family.name: sorted(sample.labels["worker"] for sample in family.samples) for family in families}
    assert found == {"semel_open_events": reporters, "semel_kafka_up": ["1", "2"]}


async def test_a_record_that_a_worker_died_in_is_dropped_whole():
    reader = asyncio.StreamReader()
    reader.feed_data(framed("x" * 200_000) + framed(Beat()) + framed("cut off")[:-1])
    reader.feed_eof()
    assert [message async for message in messages(reader)] == ["x" * 200_000, Beat()]


async def test_until_idle_needs_two_like_rounds_of_one_generation():
    def rest(generation=1, outcomes=0):
        return Rest(generation, set(), outcomes)

    rounds = [
        *[[rest(), None]] * 2,
        *[[rest(), rest(generation=2)]] * 2,
        [rest(), rest()],
        [rest(), rest(outcomes=1)],  # it has worked in between, and may have fed the first
        [rest(), rest(outcomes=1)],
        "one too many",
    ]

    async def ask_all(_):
        return rounds.pop(0)

    await Supervisor._until_idle(SimpleNamespace(_ask_all=ask_all))
    assert rounds == ["one too many"]


def test_a_resource_that_did_not_open_for_a_webhook_is_tried_again(monkeypatch):
    app, tries, now = semel.App("shop", broker="127.0.0.1:1"), [], [0.0]
    monkeypatch.setattr(resources, "time", SimpleNamespace(monotonic=lambda: now[0]))

    @app.resource
    def table():
        tries.append(now[0])
        if len(tries) == 1:
            raise OSError("it is away")
        yield "rows"

    with resources.on_demand([table]):
        for _ in range(2):
            with pytest.raises(semel.Unavailable, match="it is away"):
                _ = table.value
        now[0] = 6
        assert (table.value, tries) == ("rows", [0, 6])
