"""The options that repairs have in common, as an operator types them."""

import re

from semel.core.errors import ConfigError
from semel.core.expressions import Expression, Spec
from semel.pipeline.stage import per_second


def parse_rate(rate: str | float | None) -> float | None:
    """Events a second, from `--rate`. It is written as a step's is."""
    if isinstance(rate, str) and re.fullmatch(r"[0-9]+(\.[0-9]+)?", rate):
        rate = float(rate)
    try:
        return None if rate is None else per_second(rate)[0]
    except ConfigError as error:
        raise ConfigError(f"--{error}") from None


def parse_where(where: Spec | None) -> Expression | None:
    condition = None if where is None else Expression(where, "--where")
    if condition and condition.uses_results:
        raise ConfigError("--where: it is read before any step runs, so it cannot use result().")
    return condition
