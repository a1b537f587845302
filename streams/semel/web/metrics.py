"""A worker's Prometheus metrics. They are read off the engine when asked for, so events pay nothing for them."""

import time
from collections.abc import Iterator
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from semel.engine import Runner
from semel.kafka.app import App
from semel.ledger.formats import Status
from semel.web.census import Census
from semel.web.health import Health

#: These start at 0, or `increase` would miss the first of each.
_OUTCOMES = "completed duplicate skipped conflict invalid too_old step_done retrying failed in_doubt held"

Runners = dict[str, Runner]


class OwnersGauge(GaugeMetricFamily):
    """Only a partition's owner may report it, or a sum over workers would count it twice."""


class Metrics(Collector):
    def __init__(self, app: App, health: Health, census: Census) -> None:
        self._app = app
        self._health = health
        self._census = census

    def collect(self) -> Iterator[Metric]:
        worker = self._app.engine.worker
        runners = worker.runners if worker else {}
        for family in (*self._worker(), *_work(runners), *self._partitions(runners), *self._open(runners)):
            for sample in family.samples:
                sample.labels["app"] = self._app.settings.name
            yield family

    def _worker(self) -> Iterator[Metric]:
        health, notifier = self._health, self._app.engine.notifier
        yield from verdicts(stuck=bool(health.stuck), ready=health.unready is None)
        yield GaugeMetricFamily("semel_kafka_up", "1 while Kafka answers.", health.kafka_answers)
        failing = bool(notifier and notifier.failures)
        yield GaugeMetricFamily("semel_notify_failing", "1 while the notify receiver takes no notices.", failing)

    def _partitions(self, runners: Runners) -> Iterator[Metric]:
        lag = _share("lag_offsets", "Offsets that are yet to be committed.", "topic", "partition")
        states = _share("partitions", "This worker's ledger partitions.", "state")
        restore = _share("restore_remaining_offsets", "Changelog offsets that are yet to be restored.", "partition")
        lost = _share("unreadable_partitions", "Partitions that lost records before they were read.")
        waiting = _share("waiting_partitions", "Partitions in which something waits for an outage to end.")
        for (name, place), offsets in self._health.lag.items():
            # Since it was asked for, the partition may have gone to a worker that reports it too.
            if place.partition % runners[name].layout.partitions in runners[name].owned:
                lag.add_metric([name, place.topic, str(place.partition)], offsets)
        for name, runner in runners.items():
            tasks = runner.tasks
            states.add_metric([name, "running"], len(tasks))
            states.add_metric([name, "taking_over"], len(runner.owned) - len(tasks))
            states.add_metric([name, "standby"], len(runner.partitions) - len(runner.owned))
            lost.add_metric([name], sum(len(task.lost) for task in tasks))
            waiting.add_metric([name], sum(bool(task.outages.current) for task in tasks))
            for number, partition in runner.partitions.items():
                restore.add_metric([name, str(number)], partition.restorer.remaining if partition.restorer else 0)
        yield from (lag, states, restore, lost, waiting)

    def _open(self, runners: Runners) -> Iterator[Metric]:
        events = _share("open_events", "Unfinished events in this worker's partitions.", "status")
        age = _share("open_oldest_age_seconds", "How long the oldest of them has had its status.", "status")
        due = _share("due_events", "Those that wait for no person, retry or delay.")
        now = time.time()
        for name, runner in runners.items():
            counted = [self._census.tallies.get((name, number), {}) for number in runner.owned]
            due.add_metric([name], sum(tally.due for each in counted for tally in each.values()))
            for status in get_args(Status):
                tallies = [each[status] for each in counted if status in each]
                events.add_metric([name, status], sum(tally.events for tally in tallies))
                age.add_metric([name, status], max([0, *(now - tally.oldest for tally in tallies)]))
        yield from (events, age, due)


def verdicts(*, stuck: bool, ready: bool) -> Iterator[Metric]:
    yield GaugeMetricFamily("semel_stuck", "1 while the worker is stuck.", stuck)
    yield GaugeMetricFamily("semel_ready", "1 while the worker is ready.", ready)


def _work(runners: Runners) -> Iterator[Metric]:
    outcomes = CounterMetricFamily("semel_outcomes", "Committed audit records.", labels=["pipeline", "outcome"])
    times = HistogramMetricFamily("semel_step_seconds", "How long calls took.", labels=["pipeline", "step"])
    available = _gauge("step_available", "0 while the step waits for its receiver.", "step")
    paused = _gauge("step_paused", "1 while an operator or a pause_when has paused the step.", "step")
    commits = HistogramMetricFamily("semel_commit_seconds", "How long commits took.", labels=["pipeline"])
    wait = _gauge("commit_wait_seconds", "The longest that a partition has been waiting for its commit.")
    for name, runner in runners.items():
        commits.add_metric([name], runner.commit_timings.buckets, runner.commit_timings.seconds)
        wait.add_metric([name], max([0, *(task.commit_wait for task in runner.tasks)]))
        for outcome, count in {**dict.fromkeys(_OUTCOMES.split(), 0), **runner.outcomes}.items():
            outcomes.add_metric([name, outcome], count)
        for gate in runner.gates:
            labels = [name, gate.stage.name]
            times.add_metric(labels, gate.timings.buckets, gate.timings.seconds)
            available.add_metric(labels, gate.available)
            paused.add_metric(labels, gate.paused)
    yield from (outcomes, times, available, paused, commits, wait)


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"semel_{name}", meaning, labels=["pipeline", *labels])


def _share(name: str, meaning: str, *labels: str) -> OwnersGauge:
    return OwnersGauge(f"semel_{name}", meaning, labels=["pipeline", *labels])
