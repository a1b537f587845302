"""What commands share: the app, the event loop, and output in which events' text stays text."""

import re
import sys
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

import click

from semel.core.errors import SemelError
from semel.core.secrets import scrub

if TYPE_CHECKING:
    from rich.console import Console

    from semel.kafka.app import App
    from semel.kafka.log import KafkaLog
    from semel.pipeline.pipeline import Pipeline

T = TypeVar("T")

# Control characters, line separators, marks that reorder text, and halves of surrogate pairs.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
reason_option = click.option("--reason", metavar="TEXT", help="Why, for the audit.")
by_option = click.option("--by", metavar="NAME", help="Who decides, for the audit. By default user@host.")


def load_app(*, resources: bool = True) -> "App":
    """The app that `-A` names. A command that opens the app's resources itself passes `resources=False`."""
    from semel.cli.resources import on_demand
    from semel.config import load

    context = click.get_current_context().find_root()
    app = load(context.params["app"])
    if resources and app.resources and not context.meta.get("semel.resources"):
        context.meta["semel.resources"] = True
        context.with_resource(on_demand(app.resources.values()))
    return app


def pipeline_of(app: "App", name: str) -> "Pipeline":
    from semel.core.options import unknown

    if name not in app.pipelines:
        raise unknown("pipeline", name, app.pipelines)
    return app.pipelines[name]


def run_async(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    return asyncio.run(work)


def on_kafka(app: "App", work: "Callable[[KafkaLog], Awaitable[T]]") -> T:
    """Do `work` while connected to the app's Kafka."""
    from semel.kafka.connection import connect

    async def connected() -> T:
        async with connect(app.settings) as log:
            return await work(log)

    return run_async(connected())


async def worth_waiting(log: "KafkaLog", app: "App", wait: float) -> float:
    """`wait`, or zero if no worker is there to answer."""
    from semel.kafka.groups import KafkaSurvey

    with suppress(SemelError):  # a user who may not see the group can still decide
        if wait and not await KafkaSurvey(log).is_live(app.conf.id):
            return 0
    return wait


def printable(text: str, *, lines: bool = False) -> str:
    """`text` with whatever a terminal would obey spelt out. With `lines`, line ends are kept."""
    return _UNPRINTABLE.sub(lambda found: "\n" if lines and found[0] == "\n" else ascii(found[0])[1:-1], text)


def print_json(record: object) -> None:
    import json

    sys.stdout.write(json.dumps(record, separators=(",", ":")) + "\n")


def console(*, stderr: bool = False) -> "Console":
    """A console that reads no markup. Off a terminal it wraps no line."""
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 10_000
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Call it with what is being done, how much is done, and of how much. Off a terminal it shows nothing."""
    from rich.progress import Progress

    terminal = console(stderr=True)
    with Progress(
        console=terminal, transient=True, disable=not terminal.is_terminal, redirect_stdout=sys.stdout.isatty()
    ) as progress:
        task = progress.add_task("Connecting", total=None)
        yield lambda doing, done, total: progress.update(task, description=doing, completed=done, total=total)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns of whole numbers are set to the right. None is a blank."""
    from rich import box
    from rich.table import Table

    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(columns):
        numbers = any(type(row[index]) is int for row in rows)
        table.add_column(name, justify="right" if numbers else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    console().print(table)


def shown_key(parts: Sequence[str]) -> str:
    """A key's only part, or its parts as a JSON list."""
    import json

    if len(parts) < 2:
        return str(parts[0]) if parts else "-"
    return json.dumps(list(parts), ensure_ascii=False, separators=(",", ":"))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _cell(value: object) -> str:
    if value is None:
        return ""
    return f"{value:,}" if type(value) is int else printable(scrub(str(value)))
