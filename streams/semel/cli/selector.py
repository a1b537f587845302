"""The arguments that say which events `list` and the decisions are about."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from semel.cli.common import load_app, pipeline_of
from semel.cli.files import key_list_options
from semel.cli.times import since_of
from semel.core.errors import ConfigError, SemelError, within

_STATUSES = click.Choice(["received", "processing", "failed", "in_doubt", "held"])
_SELECTOR: list[Callable[[Callable[..., None]], Callable[..., None]]] = [
    click.argument("pipeline"),
    click.argument("keys", nargs=-1, metavar="[KEY]..."),
    click.option("--lane", metavar="VALUE", help="Only events with this order_by value."),
    click.option("--status", multiple=True, type=_STATUSES, help="Only events with this status. It may be repeated."),
    click.option("--step", metavar="NAME", help="Only events that stopped at this step."),
    click.option("--error", metavar="TEXT", help="Only events whose error contains this, in any case."),
    click.option("--since", metavar="WHEN", help="Only events that got their status since: 2h, or a time."),
    key_list_options,
]
KEYS_HELP = """A key of several parts is a JSON list, such as '["ann@example.com","signup"]'."""


def with_selector(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the selector's arguments. It is called with `pipeline` and `selector`."""

    @functools.wraps(command)
    def selecting(
        keys: tuple[str, ...],
        lane: str | None,
        status: tuple[str, ...],
        step: str | None,
        error: str | None,
        since: str | None,
        keys_from: Path | None,
        encoding: str | None,
        verbatim: bool,
        **options: Any,
    ) -> None:
        from semel.operations.key_lists import read_keys
        from semel.operations.selection import Selector, parse_key

        named = [parse_key(key) for key in keys]
        if keys_from is not None:
            pipeline = pipeline_of(load_app(), options["pipeline"])
            try:
                named += read_keys(keys_from, pipeline, encoding=encoding, verbatim=verbatim)
            except SemelError as refusal:  # a decision's exit code 1 says that some events were passed over
                raise ConfigError(f"--keys-from: {refusal}") from None
        with within("--lane"):
            value = None if lane is None else parse_key(lane)
        chosen = Selector(named if keys or keys_from else None, status, step, error, since_of(since), value)
        command(selector=chosen, **options)

    decorated: Callable[..., None] = selecting
    for parameter in reversed(_SELECTOR):
        decorated = parameter(decorated)
    return decorated
