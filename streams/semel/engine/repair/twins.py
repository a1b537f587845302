"""The audit names an event by its position and its key, which several items of one record may share."""

from collections import Counter

from semel.core.errors import Invalid
from semel.engine.decode.batch import Batch
from semel.engine.event import Delivery
from semel.pipeline.pipeline import Pipeline


def accepted_first(pipeline: Pipeline, batch: Batch) -> list[Delivery]:
    """Its events, so that of such items the first is the one that the pipeline accepts."""
    events = list(batch)
    if pipeline.split:
        copies = Counter((event.source, event.key) for event in events)
        events.sort(key=lambda event: copies[event.source, event.key] > 1 and _is_refused(pipeline, event))
    return events


def _is_refused(pipeline: Pipeline, event: Delivery) -> bool:
    try:
        pipeline.validate(event.parsed, event.record.value)
        return pipeline.when is not None and not pipeline.when.holds(event)
    except Invalid:
        return True
