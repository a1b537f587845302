"""The arguments that say which events `list` and the decisions are about."""

import functools
from collections.abc import Callable
from typing import Any, BinaryIO

import click

from semel.cli.times import since_of
from semel.core.errors import within

_STATUSES = click.Choice(["received", "processing", "failed", "in_doubt", "held"])
_SELECTOR = [
    click.argument("pipeline"),
    click.argument("keys", nargs=-1, metavar="[KEY]..."),
    click.option("--status", multiple=True, type=_STATUSES, help="Only events with this status. It may be repeated."),
    click.option("--step", metavar="NAME", help="Only events that stopped at this step."),
    click.option("--error", metavar="TEXT", help="Only events whose error contains this, in any case."),
    click.option("--since", metavar="WHEN", help="Only events that got their status since: 2h, or a time."),
    click.option("--keys-from", type=click.File("rb"), help="A file with one key on each line; - is stdin."),
]
KEYS_HELP = """A key of several parts is a JSON list, such as '["ann@example.com","signup"]'."""


def with_selector(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the selector's arguments. It is called with `pipeline` and `selector`."""

    @functools.wraps(command)
    def selecting(
        keys: tuple[str, ...],
        status: tuple[str, ...],
        step: str | None,
        error: str | None,
        since: str | None,
        keys_from: BinaryIO | None,
        **options: Any,
    ) -> None:
        from semel.operations.selection import Selector, parse_key, read_keys

        named = [parse_key(key) for key in keys]
        if keys_from is not None:
            with within("--keys-from"):
                named += read_keys(keys_from.read())
        command(
            selector=Selector(named if keys or keys_from else None, status, step, error, since_of(since)), **options
        )

    decorated: Callable[..., None] = selecting
    for parameter in reversed(_SELECTOR):
        decorated = parameter(decorated)
    return decorated
