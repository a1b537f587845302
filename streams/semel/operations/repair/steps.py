"""What running a step again takes: whether it overwrites, may repeat, or reads what is gone."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from semel.core.errors import ConfigError
from semel.core.expressions import Expression
from semel.log import Log
from semel.pipeline.definitions import held_in
from semel.pipeline.inspection import asked_by, functions_of
from semel.pipeline.pipeline import Pipeline
from semel.pipeline.stage import Stage


class Uses(NamedTuple):
    """What a step asks of its event. In a function that goes by its code; the engine refuses what is missed here."""

    results: list[Stage]
    state: bool


def uses(pipeline: Pipeline, stage: Stage) -> Uses:
    return _uses(stage, id(stage.step), tuple(pipeline.stages[: pipeline.stages.index(stage)]))


@lru_cache(256)  # it searches all that the step holds
def _uses(stage: Stage, _step: int, earlier: tuple[Stage, ...]) -> Uses:
    expressions = list(held_in([stage], Expression))
    read = {name for expression in expressions for name in expression.result_steps}
    asked: set[str] = set()
    functions = [*functions_of(stage.step), *(each.function for each in expressions)]
    for attributes, texts in asked_by(functions, many=stage.takes_lists):
        asked |= attributes
        if "results" in attributes:
            names = {each.name for each in earlier}
            read |= texts & names or names
    return Uses([each for each in earlier if each.name in read], stage.step.needs_lane or "state" in asked)


def reads_results(expression: Expression) -> bool:
    """Whether it is a function that does."""
    return any("results" in each.attributes for each in asked_by([expression.function]))


def repeats(stage: Stage) -> str | None:
    """Why a second call has a second effect, if it has."""
    if stage.kind != "idempotent":
        return "is keyed" if stage.kind == "keyed" else "is unsafe to repeat"
    if stage.step.has_inbox:
        return "runs its statements once for each event"
    return "publishes" if stage.publishes else None


async def overwrites(log: Log, pipeline: Pipeline, stage: Stage) -> bool:
    """Whether an older event could undo a later one. Of a function nothing is known, so it could."""
    if not pipeline.order_by or stage.step.versioned or stage.step.needs_lane:
        return False
    for topic in await log.topics(stage.step.topics):
        if "compact" in (await log.config(topic))["cleanup.policy"]:
            return True
    return stage.step.overwrites is not None or repeats(stage) is None


def unfollowable(pipeline: Pipeline, stage: Stage) -> str | None:
    """Says so if it may overwrite, as any statement or function may, though later events must not repeat it."""
    if not pipeline.order_by or stage.kind != "idempotent" or stage.step.versioned or stage.step.topics:
        return None
    why = repeats(stage)
    return f'"{stage.name}" may overwrite, and cannot run again for later events because it {why}' if why else None


async def risks(log: Log, pipeline: Pipeline, stages: Sequence[Stage]) -> list[str]:
    """How a rerun of these alone may leave a target older. Steps with a `when` may share one, as a put and a delete."""
    found = list(filter(None, (unfollowable(pipeline, stage) for stage in stages)))
    turns = [each for each in pipeline.stages if each.when and await overwrites(log, pipeline, each)]
    for other in (each for each in turns if each not in stages):
        if names := [f'"{each.name}"' for each in turns if each in stages and _may_share_target(each, other)]:
            found.append(f'{" or ".join(names)} may undo what "{other.name}" has written, without --step {other.name}')
    return found


def needed(pipeline: Pipeline, stage: Stage) -> list[Stage]:
    """The steps whose results it takes to call this one, and itself."""
    found = {stage, *(each for earlier in uses(pipeline, stage).results for each in needed(pipeline, earlier))}
    return [each for each in pipeline.stages if each in found]


async def follow(log: Log, pipeline: Pipeline, stages: Sequence[Stage]) -> dict[str, list[str]]:
    """`Repair.follow` for these steps. Raises `ConfigError` if later events cannot be written again."""
    found = {}
    for stage in stages:
        if await overwrites(log, pipeline, stage):
            found[stage.first_name] = [each.first_name for each in needed(pipeline, stage)]
            for each in needed(pipeline, stage):
                why = repeats(each) if each is not stage else None
                if why or uses(pipeline, each).state:
                    which = "it" if each is stage else f'it reads the result of "{each.name}", which'
                    raise ConfigError(
                        f'"{stage.name}" may overwrite, so it would have to run for its lanes\' later events too. But '
                        f"{which} {why or 'keeps state'}."
                    )
    return found


def _may_share_target(one: Stage, other: Stage) -> bool:
    return None in (targets := {one.step.target, other.step.target}) or len(targets) == 1
