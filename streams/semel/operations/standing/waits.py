"""Work out what keeps each open event from going on, from its entry and those ahead of it in its lane."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Literal, NamedTuple

from semel.core.commands import Command, covers
from semel.ledger.formats import Entry, lane_prefix
from semel.ledger.outages import Outage
from semel.operations.selection import Key
from semel.pipeline.pipeline import Pipeline
from semel.pipeline.stage import Stage

#: `ready` is for this package alone: nothing in the event's own partition holds it up.
Kind = Literal["blocked", "paused", "outage", "retrying", "verifying", "delayed", "ready"]


class Wait(NamedTuple):
    """Why an event that needs no decision itself does not go on. Times are in seconds since the epoch."""

    kind: Kind
    step: str
    cause: str | None = None  # an error, or the reason for a pause
    since: float | None = None
    until: float | None = None  # the next try, or the end of a delay
    behind: Key | None = None  # the earlier event of its lane that all this is about
    status: str | None = None  # of the event that blocks it


class Brief(NamedTuple):
    """As little of an entry as tells that, since there may be millions."""

    key: Key
    status: str
    step: str | None
    error: str | None
    since: float
    sent: float
    due: float  # by the steps' delays
    stuck: bool
    own: Wait | None  # but for the events ahead of it. None if it is past its last step


class Waits:
    """Of one pipeline. `see` each partition first, and `settle` its waits once all have been seen."""

    def __init__(self, pipeline: Pipeline, pauses: Iterable[Command], now: float) -> None:
        self._stages = pipeline.stages
        self._now = now
        longest = accumulate((stage.wait or 0 for stage in pipeline.stages), max)
        self._delays = {stage.name: wait for stage, wait in zip(pipeline.stages, longest, strict=True)}
        self._usual = {stage.name: Wait("ready", stage.name) for stage in pipeline.stages}
        for pause in sorted(pauses, key=lambda each: -each.at):
            for stage in pipeline.stages:
                if covers((pause.pipeline, pause.tag), pipeline.name, stage.tags):
                    self._usual[stage.name] = Wait("paused", stage.name, pause.reason, pause.at)
        self._outages: dict[tuple[str, str], Outage] = {}

    @property
    def outages(self) -> list[Outage]:
        """One for each thing that waits, the oldest first."""
        return sorted(self._outages.values(), key=lambda each: each.since)

    def brief(self, entry: Entry) -> Brief | None:
        if entry.is_placeholder:
            return None
        # Interned, because thousands of events tend to fail with one long text.
        step, error = (text and sys.intern(text) for text in (entry.step, entry.error))
        sent = entry.record.timestamp / 1000
        sent = sent if 0 < sent < entry.received and not entry.rerun else entry.received
        stage = _next_stage(entry, self._stages)
        own = None if entry.stuck or stage is None else self._own(entry, stage, error)
        due = sent + self._delays[stage.name] if stage and not entry.rerun else sent
        due = own.until if own and own.kind == "delayed" and own.until else due
        return Brief(entry.key, sys.intern(entry.status), step, error, entry.since, sent, due, entry.stuck, own)

    def see(self, outages: Iterable[Outage]) -> None:
        for outage in outages:
            known = self._outages.get(name := (outage.waiter, outage.name), outage)
            latest = max(known, outage, key=lambda each: each.next_try or 0)
            self._outages[name] = replace(latest, since=min(known.since, outage.since))

    def settle(self, wait: Wait | None) -> Wait | None:
        """An outage is a whole worker's, and only the partitions that have met it tell of it."""
        if wait is None or wait.kind in ("blocked", "paused", "delayed"):
            return wait
        for waiter in ["verify"] if wait.kind == "verifying" else ["call", "start"]:
            if outage := self._outages.get((waiter, wait.step)):
                return Wait("outage", wait.step, outage.error, outage.since, outage.next_try)
        return None if wait.kind == "ready" else wait

    def _own(self, entry: Entry, stage: Stage, error: str | None) -> Wait:
        if stage.wait and (due := entry.record.timestamp / 1000 + stage.wait) > self._now and not entry.claims:
            return Wait("delayed", stage.name, until=due)
        usual = self._usual[stage.name]
        # After a decision, an entry keeps its error for as long as a call of it is in doubt.
        if usual.kind == "paused" or not error or (entry.claims and not entry.not_before):
            return usual
        kind: Kind = "verifying" if entry.verifications else "retrying"
        return Wait(kind, stage.name, error, entry.since, entry.not_before or None)


def in_lanes(briefs: Mapping[bytes, Brief]) -> Iterator[tuple[bytes, Brief, Wait | None]]:
    """A partition's entries by their ledger keys, each with its wait, which `Waits.settle` has yet to see."""
    lane, ahead, delays = b"", None, dict[str, Wait]()
    for place in sorted(briefs):
        brief = briefs[place]
        if lane_prefix(place) != lane:
            lane, ahead, delays = lane_prefix(place), None, {}
        own, blocked = brief.own, ahead is not None and ahead.kind == "blocked"
        if brief.stuck:
            yield place, brief, None
            if not blocked:
                ahead = Wait("blocked", brief.step or "", brief.error, brief.since, None, brief.key, brief.status)
        elif blocked or (ahead is not None and (own is None or own.kind == "ready")):
            yield place, brief, ahead
        elif own is not None and own.kind in ("ready", "delayed") and _is_later(delays.get(own.step), own):
            yield place, brief, delays[own.step]
        else:
            yield place, brief, own
            if own is not None and own.kind == "delayed":
                delays[own.step] = own._replace(behind=brief.key)
            if ahead is None and own is not None and own.kind != "delayed":
                ahead = own if own.kind in ("ready", "paused") else own._replace(behind=brief.key)


def _is_later(delay: Wait | None, own: Wait) -> bool:
    return delay is not None and (delay.until or 0) > (own.until or 0)


def _next_stage(entry: Entry, stages: Sequence[Stage]) -> Stage | None:
    for stage in stages:
        if stage.name not in entry.done and (entry.rerun is None or stage.first_name in entry.rerun.steps):
            return stage
    return None
