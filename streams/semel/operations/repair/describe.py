"""Work out, for an accepted event, which steps it is due for under today's app."""

from semel.core.errors import Invalid, SemelError
from semel.core.expressions import Expression
from semel.core.signals import outage_behind
from semel.engine import Delivery
from semel.ledger.repairs import Item
from semel.operations.repair import steps
from semel.operations.repair.history import Accepted
from semel.operations.repair.ledger import LedgerFacts
from semel.operations.repair.trail import Story
from semel.operations.repair.where import Where
from semel.pipeline.pipeline import Pipeline
from semel.pipeline.stage import Stage


class Describer:
    """A `History`'s `Describe`."""

    def __init__(self, pipeline: Pipeline, stages: list[Stage], where: Where | None, ledger: LedgerFacts) -> None:
        self.pipeline = pipeline
        self._where = where or Where(None)
        self._erased = ledger.erased
        self._read = {each.first_name for stage in stages for each in steps.uses(pipeline, stage).results}
        self._needed = {
            stage.first_name: [each.first_name for each in steps.needed(pipeline, stage)] for stage in stages
        }
        self._conditional = {stage for stage in stages if stage.when and not _is_late(stage.when)}
        self._once = {
            stage for stage in stages if stage.once_per and not any(map(_is_late, stage.once_per.expressions))
        }
        self.stages = stages

    def __call__(self, story: Story, event: Delivery) -> Accepted | None:
        if self._erased.covers(event.key, event.lane, event.record):
            return None
        due = [stage for stage in self.stages if stage.first_name in story.passed]
        if story.completed is not None:
            due = [stage for stage in self.stages if stage in due or stage.first_name not in story.skipped]
        item = Item.of(event.source, event.record, event.key, event.lane, [stage.first_name for stage in due])
        if not self._read.issubset(item.steps):
            item.results = "{}"  # it gave way there, and so had no result
        inside = {each for step in story.inside if step in item.steps for each in self._needed[step]}
        try:
            if self.pipeline.model:
                event.value = self.pipeline.validate(event.parsed, event.record.value)
            accepted = Accepted(item, bool(inside) and self._where.holds(event))
            if accepted.chosen:
                accepted.outside = [step for step in item.steps if step not in inside]
            for stage in due:
                if stage.when and stage in self._conditional and not stage.when.holds(event):
                    accepted.unwanted.append(stage.first_name)
                elif stage.once_per and stage in self._once:
                    accepted.once[stage.first_name] = stage.once_per(event)
        except Invalid as error:
            if outage := outage_behind(error):
                raise SemelError(str(outage)) from None
            raise
        return accepted


def may_spare(stage: Stage) -> bool:
    """Whether an event that is planned for it may yet go without a call."""
    return bool(stage.once_per or (stage.when and _is_late(stage.when)))


def _is_late(expression: Expression) -> bool:
    """Whether only the rerun itself can work it out."""
    return expression.uses_results or steps.reads_results(expression)
