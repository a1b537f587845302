"""A step in its place in a pipeline: its name, and the options that any step takes."""

import math
import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypedDict, get_args

from semel.core import keys
from semel.core.durations import Duration, seconds
from semel.core.errors import ConfigError
from semel.core.event import Event
from semel.core.expressions import Expression, Spec
from semel.core.options import checked, unknown
from semel.core.settings import check_at_least, check_name
from semel.core.waits import LONGEST_WAIT
from semel.pipeline.functions import Function, resolve
from semel.pipeline.inspection import asked_by, functions_of
from semel.pipeline.step import LARGEST_SIZE, BatchStep, Kind, Step, batching_of

Verify = Callable[[Event], Any]

#: How much longer than its call's timeout an unsafe claim lasts. It has to be committed in this time.
SLACK = 5.0
#: How much longer than its slowest call a partition gets, to be given up.
DRAIN_MARGIN = 15.0


class StepOptions(TypedDict, total=False):
    when: Spec | None
    once_per: Spec | list[Spec] | None
    timeout: Duration
    attempts: int
    concurrency: int
    rate: str | int | float | None
    tags: list[str] | None
    verify: Verify | str | None
    was: str | list[str] | None
    delay: Duration | None
    debounce: Duration | None
    debounce_max: Duration | None


class Stage:
    @checked
    def __init__(
        self,
        name: str,
        step: Step,
        *,
        when: Spec | None = None,
        once_per: Spec | list[Spec] | None = None,
        timeout: Duration = timedelta(seconds=30),
        attempts: int = 10,
        concurrency: int = 16,
        rate: str | int | float | None = None,
        tags: list[str] | None = None,
        verify: Verify | str | None = None,
        was: str | list[str] | None = None,
        delay: Duration | None = None,
        debounce: Duration | None = None,
        debounce_max: Duration | None = None,
    ) -> None:
        check_name(name, "name")
        check_at_least(1, attempts=attempts, concurrency=concurrency)
        _check_kind(step)
        if verify is not None and step.kind == "idempotent":
            raise ConfigError("verify: an idempotent step is never in doubt, so it would not be asked. Remove it.")
        self.name = name
        self.step = step
        self.when = None if when is None else Expression(when, "when")
        self.once_per = None
        if once_per is not None:
            specs = once_per if isinstance(once_per, list) else [once_per]
            self.once_per = keys.Key([Expression(spec, "once_per") for spec in specs], "once_per")
        self.delay = None if delay is None else seconds(delay, "delay")
        self.debounce = None if debounce is None else seconds(debounce, "debounce")
        self.debounce_max = None if debounce_max is None else seconds(debounce_max, "debounce_max")
        _check_waits(self.delay, self.debounce, self.debounce_max)
        #: How long after its record's time an event starts it.
        self.wait = self.delay or self.debounce
        #: Whether every event runs it, and at once.
        self.unconditional = when is None and once_per is None and self.wait is None
        self.timeout = seconds(timeout, "timeout")
        self.attempts = attempts
        self.concurrency = concurrency
        self.rate: float | None
        self.rate, self._burst = (None, LARGEST_SIZE) if rate is None else per_second(rate)
        self.tags = frozenset(tags or ())
        self.verify = None if verify is None else Function(resolve(verify, "verify"), "idempotent")
        self.former_names = [was] if isinstance(was, str) else was or []
        # Read now, so that it outlasts a stand-in for the step, as in a test or a dry run.
        asked = asked_by(functions_of(step), many=self.takes_lists)
        self._calls_publish = any("publish" in each.attributes for each in asked)

    @property
    def first_name(self) -> str:
        """Idempotency keys and lane state hang on this, so that they outlast a rename."""
        return self.former_names[0] if self.former_names else self.name

    @property
    def kind(self) -> Kind:
        """What the engine may do with it. It is read off the step each time, because `open` may settle it."""
        if self.step.kind == "idempotent":
            return "idempotent"
        return "unsafe" if self.window is None else "keyed"

    @property
    def window(self) -> float | None:
        """For how long a call may be repeated with its key. That takes both the step's word and its window."""
        window = self.step.window
        if self.step.kind != "keyed" or not window:
            return None
        return LONGEST_WAIT if window == math.inf else seconds(window, "window")

    @property
    def names(self) -> list[str]:
        return [*self.former_names, self.name]

    @property
    def publishes(self) -> bool:
        return bool(self.step.topics) or self._calls_publish

    @property
    def repeatable(self) -> bool:
        """Whether a second run for an event would go unnoticed, also under another name."""
        return self.kind == "idempotent" and not self.publishes and not self.step.has_inbox

    @property
    def stateful(self) -> bool:
        """Whether it judges an event by the earlier ones of its lane."""
        return self.once_per is not None or self.step.needs_lane

    @property
    def batch_size(self) -> int:
        """The most events in a call, for a step that has `batching`. Otherwise 1."""
        return min(batching.size, self._burst) if (batching := batching_of(self.step)) else 1

    @property
    def batched(self) -> bool:
        """A claim is for one event, so a batch step of another kind is called with one at a time."""
        return isinstance(self.step, BatchStep) and self.step.kind == "idempotent" and self.step.takes_batches

    @property
    def takes_lists(self) -> bool:
        return self.batched or batching_of(self.step) is not None


def _check_kind(step: Step) -> None:
    kind = getattr(step, "kind", None)
    if kind is None:
        raise ConfigError(f"kind is missing. Set it on the step to one of: {', '.join(get_args(Kind))}.")
    if kind not in (*get_args(Kind), "unsafe_to_repeat"):  # the decorator's name for it
        raise unknown("kind", str(kind), get_args(Kind))
    if kind == "keyed" and step.window and step.window != math.inf:
        seconds(step.window, "window")


def _check_waits(delay: float | None, debounce: float | None, most: float | None) -> None:
    if delay and debounce:
        raise ConfigError("delay: debounce waits as well. Keep one of the two.")
    if most and not debounce:
        raise ConfigError("debounce_max: it bounds the wait of debounce, which is not set. Set it, or remove this.")
    if most and debounce and most < debounce:
        raise ConfigError("debounce_max: it is shorter than debounce. Make it at least as long.")
    if (delay or debounce or 0) > LONGEST_WAIT:
        raise ConfigError(f'{"delay" if delay else "debounce"}: it is over ten years. Write a length, such as "30m".')


def per_second(rate: str | float) -> tuple[float, int]:
    """Also the number of events as it was written, which is the most that may go at once."""
    count = rate
    if isinstance(rate, str):
        match = re.fullmatch(r"(\d+(?:\.\d+)?) ?/ ?(\d*)(ms|[smhd])", rate)
        count = float(match[1]) if match else 0
        rate = count / seconds((match[2] or "1") + match[3], "rate") if match else 0
    if not rate > 0:
        raise ConfigError('rate: write how many events in what time, such as "10/s", "600/m" or "100/10s".')
    return rate, max(1, int(min(float(count), LARGEST_SIZE)))
