"""A rerun, as a page proposes it."""

import time
from dataclasses import replace

from semel.core.errors import ConfigError
from semel.core.settings import Settings
from semel.log import Log
from semel.operations.copies import OnProgress
from semel.operations.repair import steps
from semel.operations.repair.options import parse_rate
from semel.operations.repair.rerun import Plan, Rerun, parse_window, rerun
from semel.pipeline.pipeline import Pipeline
from semel.web.console.repair import bodies
from semel.web.console.repair.proposals import Approve, own_calls
from semel.web.console.views import Json


class ProposedRerun:
    """Its window is fixed at the preview, so that `2h` does not move while a person reads."""

    def __init__(self, settings: Settings, pipeline: Pipeline, body: bodies.Rerun) -> None:
        now = time.time()
        window = parse_window(body.since, body.to, now)
        self._settings = settings
        self._pipeline = pipeline
        # The plan says what is unknown, and `check` and `keeps_to` see to it that a person has agreed.
        self._rerun = Rerun(body.steps, window, body.where, parse_rate(body.rate), allow_overwrite=True, partial=True)
        self._until = window.until if window.until <= now else None
        self.asked = body.model_dump(exclude_none=True)

    async def preview(self, log: Log, on_progress: OnProgress) -> Json:
        plan = await rerun(log, self._settings, self._pipeline, self._rerun, dry_run=True, on_progress=on_progress)
        return self._told(plan)

    async def start(self, log: Log, on_progress: OnProgress, *, order: bodies.Start, approve: Approve) -> Json:
        def approving(plan: Plan) -> bool:
            return approve(self._told(plan))

        asked = replace(self._rerun, allow_repeat=order.allow_repeat, reason=order.reason, by=order.by)
        plan = await rerun(log, self._settings, self._pipeline, asked, approve=approving, on_progress=on_progress)
        return self._told(plan)

    def check(self, plan: Json, order: bodies.Start) -> None:
        if plan["repeats"] and not order.allow_repeat:
            raise ConfigError(f"{', and '.join(plan['repeats'])}. Say that its effect is meant to happen again.")
        if plan["unknown"] and not order.partial:
            raise ConfigError(f"{'; '.join(plan['unknown'])}. Say that it is to be rerun all the same.")

    def keeps_to(self, shown: Json, plan: Json, *, recounted: bool) -> bool:
        if (bool(plan["unknown"]), plan["left_out"]) != (bool(shown["unknown"]), shown["left_out"]):
            return False
        if recounted and self._until is None:  # live events fall in the window, so it might never stand still
            return bool(plan["events"] >= shown["events"])
        return (plan["events"], own_calls(plan)) == (shown["events"], own_calls(shown))

    def _told(self, plan: Plan) -> Json:
        chosen = [stage for stage in self._pipeline.stages if stage.name in self._rerun.steps]
        return {name: value for name, value in vars(plan).items() if name != "refusal"} | {
            "since": self._rerun.window.since,
            "until": self._until,
            "calls": [each._asdict() for each in plan.calls],
            "repeats": [f'"{stage.name}" {why}' for stage in chosen if (why := steps.repeats(stage))],
        }
