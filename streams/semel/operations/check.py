"""Say what an app promises and what events would do in it, running no step."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from semel import layout
from semel.core.audit import printable
from semel.core.durations import spoken
from semel.core.errors import Invalid, within
from semel.core.manifest import Manifest, check_change
from semel.core.settings import Settings
from semel.core.signals import Reject, describe
from semel.engine import Course, Decoder, Delivery, Renames
from semel.log import Log, Record
from semel.operations.ledgers import places_of, snapshots
from semel.pipeline.pipeline import Pipeline
from semel.pipeline.stage import Stage


class Forecast(NamedTuple):
    """What one event would do in an empty ledger, after the events before it."""

    event: int  # from 1
    outcome: str
    key: tuple[str, ...] = ()
    lane: tuple[str, ...] = ()
    reason: str = ""
    steps: Mapping[str, str] = {}
    item: int | None = None  # with `split`, from 1


def guarantee(stage: Stage) -> str:
    return " ".join(filter(None, [_on_repeats(stage), _on_batches(stage), _on_waits(stage)]))


def _on_batches(stage: Stage) -> str:
    if stage.batch_size == 1:
        return ""
    bound = f"A crash leaves at most {stage.batch_size * stage.concurrency} events in doubt on a worker."
    return f"A call has up to {stage.batch_size} events. {bound if stage.kind == 'unsafe' else ''}".strip()


def _on_waits(stage: Stage) -> str:
    if stage.debounce:
        most = f", or {spoken(stage.debounce_max)} after the first of a burst" if stage.debounce_max else ""
        return f"It runs for a lane's last event, once {spoken(stage.debounce)} has passed without another{most}."
    return f"It starts {spoken(stage.delay)} after the record's time." if stage.delay else ""


def _on_repeats(stage: Stage) -> str:
    if stage.kind == "idempotent" and stage.step.has_inbox:
        return "Exactly once: if a call's outcome is unknown, its inbox tells whether it took effect."
    if stage.kind == "idempotent":
        return "Safe to repeat: if a call's outcome is unknown, it runs again."
    settled = "`verify` or a person" if stage.verify else "a person"
    if stage.kind == "keyed":
        return (
            f"Keyed: if a call's outcome is unknown, it runs again with the same idempotency key, for up to "
            f"{spoken(stage.window or 0)}. After that the event is in doubt until {settled} settles it."
        )
    return f"Never repeated: if a call's outcome is unknown, the event is in doubt until {settled} settles it."


async def topics_to_make(log: Log, settings: Settings, pipelines: list[Pipeline]) -> list[str]:
    """The topics that a worker would make. If there are none, raises what it would find wrong with the others."""
    needed = [*layout.shared_topics(settings), *layout.control_topics(settings)]
    for pipeline in pipelines:
        needed += [*pipeline.topics, *layout.ledger_topics(settings, pipeline)]
        needed += [topic for stage in pipeline.stages for topic in stage.step.topics]
    missing = sorted({*needed} - (await log.topics({*needed})).keys())
    if not (missing and settings.create_topics):
        await layout.prepare(log, replace(settings, create_topics=False), pipelines)
    for pipeline in pipelines:
        await _check_ledger(log, settings, pipeline)
    return missing


async def _check_ledger(log: Log, settings: Settings, pipeline: Pipeline) -> None:
    """Raise what a worker would, if this pipeline made keys look new or steps look unfinished."""
    partitions = len(await places_of(log, settings.open_topic(pipeline.name)))
    async for snapshot in snapshots(log, settings, pipeline, Course.of):
        if snapshot.manifest is not None:
            with within(f'pipeline "{pipeline.name}"'):
                check_change(Manifest.decode(snapshot.manifest), pipeline.manifest(partitions))
        renames = Renames(pipeline, snapshot.step_names)
        renames.check_state()
        for course in set(snapshot.entries.values()):
            renames.check_event(course)


def forecast(settings: Settings, pipeline: Pipeline, events: Iterable[bytes]) -> Iterator[Forecast]:
    decoder = Decoder(pipeline, settings.max_event_size, settings.name)
    seen: dict[bytes, tuple[int, bytes]] = {}

    def judge(number: int, record: Record) -> Forecast:
        batch, refusals = decoder.keyed([decoder.origin], [record])
        batch, more = decoder.identify(batch)
        for refusal in refusals + more:
            return Forecast(number, refusal.outcome, refusal.key, reason=printable(refusal.reason))
        [event], [id], [fingerprint] = batch, batch.ids, batch.fingerprints or [b""]
        if id not in seen:
            try:
                event.value = pipeline.validate(event.parsed, record.value) if pipeline.model else event.value
            except Invalid as error:
                return Forecast(number, "invalid", event.key, reason=printable(str(error)))
            seen[id] = number, fingerprint
            return Forecast(number, "new", event.key, event.lane, steps=dict(_steps(event)))
        first, earlier = seen[id]
        if earlier != fingerprint:
            return Forecast(number, "conflict", event.key, event.lane, f"event {first} has this key and other content")
        return Forecast(number, "duplicate", event.key, event.lane, f"event {first} has this key")

    for number, data in enumerate(events, 1):
        records, unsplit = decoder.split(decoder.origin, [Record(number - 1, 0, None, data, ())])
        for refusal in unsplit:
            yield Forecast(number, refusal.outcome, reason=printable(refusal.reason))
        for item, record in enumerate(records, 1):
            yield judge(number, record)._replace(item=item if pipeline.split else None)


class _Rehearsal(Delivery):
    """An event that notes when it is asked for results, which only a real run has."""

    needed_results = False

    @property
    def results(self) -> Mapping[str, Any]:
        self.needed_results = True
        return super().results


def _steps(new: Delivery) -> Iterator[tuple[str, str]]:
    failed = False
    for index, stage in enumerate(new.origin.pipeline.stages):
        if failed:
            yield stage.name, "would not be reached"
            continue
        event = _Rehearsal(new.origin, new.record, new.parsed, new.key, new.lane, index, None, new.value)
        try:
            if stage.when and not stage.when.holds(event):
                text = f"would be passed over (when: {stage.when.text})"
            else:
                text = stage.step.preview(event)
        except (Invalid, Reject) as error:
            text, failed = f"would fail: {describe(error)}", not event.needed_results
        yield stage.name, "depends on what an earlier step returns" if event.needed_results else printable(text)
