"""Run some steps again, or a new step for the first time, for the events that were accepted in a window."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from semel.core.audit import printable, timestamp
from semel.core.durations import time_or_ago
from semel.core.errors import ConfigError, SemelError
from semel.core.options import unknown
from semel.core.settings import Settings
from semel.log import Log
from semel.operations.copies import OnProgress, temporary_stores, unwatched
from semel.operations.repair import steps
from semel.operations.repair.describe import Describer, may_spare
from semel.operations.repair.history import History
from semel.operations.repair.ledger import ledger_of
from semel.operations.repair.open_passes import OpenPasses
from semel.operations.repair.options import parse_where
from semel.operations.repair.order import Calls, Items
from semel.operations.repair.progress import RepairWatch
from semel.operations.repair.reach import audit_gap
from semel.operations.repair.trail import Story, Trail, Window
from semel.operations.repair.upload import Upload, upload_all
from semel.operations.repair.where import Where
from semel.pipeline.definitions import definition
from semel.pipeline.pipeline import Pipeline
from semel.pipeline.stage import Stage


@dataclass(frozen=True)
class Rerun:
    steps: Sequence[str]
    window: Window
    where: str | None = None
    rate: float | None = None  # events a second, in all partitions together
    allow_repeat: bool = False
    allow_overwrite: bool = False  # whether to start though a target may be left older
    partial: bool = False  # whether to start though some events cannot be known or read
    reason: str | None = None
    by: str | None = None

    def __str__(self) -> str:
        since, until = self.window
        to = f" to {timestamp(until)}" if self.window != Window(since) else ""
        where = ", with --where" if self.where else ""  # which may name a person
        return f"{', '.join(self.steps)} from {timestamp(since) if since else 'earliest'}{to}{where}"


@dataclass(frozen=True)
class Plan:
    """What a rerun does, as of `at`. Live events in its lanes add calls to the steps that overwrite."""

    at: float
    events: int
    later: int  # events after those, which are written again so that no target is left older
    lanes: int
    calls: list[Calls]
    left_out: int = 0  # events that would overwrite a later one which cannot run again
    unknown: list[str] = field(default_factory=list)  # what it cannot know
    refusal: str | None = None  # why it does not start as it was asked for
    id: str | None = None  # once it has started


def parse_window(since: str, until: str | None, now: float) -> Window:
    """Each is how long ago or a time, and `since` may be `earliest`."""
    window = Window(0 if since == "earliest" else max(0.001, time_or_ago(since, "--from", now, "earliest")))
    if until is not None and until not in ("latest", "now"):
        window = window._replace(until=max(0.001, time_or_ago(until, "--to", now)))
    if window.since >= min(window.until, now):
        raise ConfigError(f"--from: {timestamp(window.since)} is not before {'--to' if window.until < now else 'now'}.")
    return window


async def rerun(
    log: Log,
    settings: Settings,
    pipeline: Pipeline,
    asked: Rerun,
    *,
    dry_run: bool = False,
    approve: Callable[[Plan], bool] = lambda _: True,  # is asked just before the start
    on_progress: OnProgress = unwatched,
    now: Callable[[], float] = time.time,
) -> Plan:
    """Plan it and, unless that is a dry run or has no events, start it. A dry run returns what would refuse it."""
    stages, at = _stages(pipeline, asked.steps), now()
    risks = await steps.risks(log, pipeline, stages)
    refusal = _unallowed(pipeline, stages, risks, asked) or await _overlap(log, settings, pipeline, stages, at)
    if refusal and not dry_run:
        raise ConfigError(refusal)
    where = Where(parse_where(asked.where))
    try:
        follow = await steps.follow(log, pipeline, stages)
    except ConfigError as error:
        raise ConfigError(f"{error} Give the step a `version`, or have it work out what it needs by itself.") from None
    ledger = await ledger_of(log, settings, pipeline)
    with temporary_stores(1) as [store]:
        trail = Trail(settings, pipeline, stages, store)
        history = History(settings, pipeline, ledger.placement(pipeline), store, follows=bool(follow))
        trail.written_by(ledger.owners)
        describe = Describer(pipeline, stages, where, ledger)
        unaudited = await OpenPasses.read(log, settings, pipeline, trail)
        await _gather(log, trail, unaudited, history, describe, asked.window, follow, on_progress)
        where.check()
        gaps = [await audit_gap(log, settings, pipeline, ledger, trail, asked.window, at), *_gaps(history)]
        unknowable = [printable(gap) for gap in gaps if gap]
        if unknowable and not asked.partial:
            refusal = refusal or f"{'; '.join(unknowable)}. Choose a later --from, or add --partial to rerun the rest."
            if not dry_run:
                raise SemelError(refusal)
        items = Items(history, stages, follow)
        open = None if dry_run else partial(Upload.open, log, settings, pipeline, "rerun")
        upload = await upload_all(
            open, len(ledger.snapshots), items.of, history.touched if follow else None, on_progress
        )
    calls = [
        Calls(stage.name, items.calls[stage.first_name], items.later_calls[stage.first_name], may_spare(stage))
        for stage in stages
    ]
    plan = Plan(at, items.chosen, items.later, items.lanes, calls, items.left_out, risks + unknowable, refusal)
    if upload is None or not approve(plan):
        return plan
    id = await upload.start(
        str(asked),
        rate=asked.rate,
        audited=trail.ends,
        reason=asked.reason,
        by=asked.by,
        now=now,
        steps=[stage.first_name for stage in stages],
        definitions={stage.first_name: sorted({*definition(stage)}) for stage in stages},
        follow=follow,
        allow_repeat=asked.allow_repeat,
    )
    return replace(plan, id=id)


async def _gather(
    log: Log,
    trail: Trail,
    unaudited: OpenPasses,
    history: History,
    describe: Describer,
    window: Window,
    follow: dict[str, list[str]],
    on_progress: OnProgress,
) -> None:
    # What an event did before the window matters if it gave way at a step, was overtaken, or must not repeat one.
    stages = describe.stages
    whole = not describe.pipeline.blocks or any(
        steps.repeats(stage) or stage.once_per or stage.debounce for stage in stages
    )
    await trail.read(log, window, on_progress, whole=whole)
    redriven = bool(follow and (trail.counts["redriven"] or trail.replayed))  # whose later events ran before them
    if redriven and not whole:
        await trail.read(log, window, on_progress, whole=True)
    unaudited.tell(trail)
    await history.gather(log, trail, lambda story: bool(story.inside), describe, on_progress)
    if follow or any(stage.debounce for stage in stages):
        unaudited.make_recent(trail, history)

        def is_later(story: Story) -> bool:
            return not story.inside and (story.recent or redriven)

        await history.gather(log, trail, is_later, describe, on_progress, touched_only=True)


def _stages(pipeline: Pipeline, names: Sequence[str]) -> list[Stage]:
    known = [stage.name for stage in pipeline.stages]
    if not names:
        raise ConfigError(f"--step is missing. Choose from: {', '.join(known)}.")
    for name in names:
        if name not in known:
            raise unknown("step", name, known)
    stages = [stage for stage in pipeline.stages if stage.name in names]
    for stage in stages:
        if steps.uses(pipeline, stage).state:
            raise ConfigError(
                f'"{stage.name}" keeps state for each lane, and the state that each event saw is gone. '
                'To rebuild the state, add a pipeline with start = "earliest".'
            )
        if gone := [each.name for each in steps.needed(pipeline, stage) if each not in stages]:
            raise ConfigError(
                f'"{stage.name}" reads the result of "{gone[-1]}", which is not kept once an event has finished. '
                f"To run that again too, add {' '.join(f'--step {name}' for name in gone)}."
            )
    return stages


def _unallowed(pipeline: Pipeline, stages: list[Stage], risks: list[str], asked: Rerun) -> str | None:
    said = []
    causes = [f'"{stage.name}" {why}' for stage in stages if (why := steps.repeats(stage))]
    if causes and not asked.allow_repeat:
        said.append(f"{', and '.join(causes)}, so a rerun has its effect again. Add --allow-repeat if that is meant.")
    if risks and not asked.allow_overwrite:
        said.append(f"{'; '.join(risks)}. Add --allow-overwrite if an older event cannot undo a later one there.")
    return " ".join(said) or None


async def _overlap(log: Log, settings: Settings, pipeline: Pipeline, stages: list[Stage], now: float) -> str | None:
    """A command that is typed twice must not have its effects twice."""
    once = {stage.first_name: stage.name for stage in stages if steps.repeats(stage)}
    for other in await RepairWatch(settings, pipeline).read(log, now) if once else ():
        if other.ended is None and not other.cancelled_by and (shared := once.keys() & other.steps):
            return (
                f'{other.id} has yet to end, and calls "{once[min(shared)]}" too, so an effect could happen twice. '
                f"Wait for it, or stop it with `semel cancel {pipeline.name} {other.id}`."
            )
    return None


def _gaps(history: History) -> list[str]:
    gaps = []
    if gone := +history.gone:
        where = ", ".join(map(str, sorted(gone)[:4])) + (" and more" if len(gone) > 4 else "")
        gaps.append(f"the source no longer has {gone.total():,} of the accepted events, in {where}")
    if history.unreadable:
        gaps.append(f"this app cannot read {history.unreadable:,} of the accepted events ({history.cause.rstrip('.')})")
    if history.unplaced:
        gaps.append(
            f"{history.unplaced:,} of the accepted events are from before the topic grew, and their lanes may have "
            "gone on in any partition"
        )
    return gaps
