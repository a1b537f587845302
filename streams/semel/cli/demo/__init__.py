"""`semel demo`."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from semel.cli.common import console, counted, run_async
from semel.core.errors import SemelError

if TYPE_CHECKING:
    from semel.cli.demo.tally import Tally


@click.command()
def demo() -> None:
    """Show that repeats, a crash and a rewind double no effect.

    It runs real Kafka and real workers in a temporary directory, and fails if the counts disagree.
    """
    from tempfile import TemporaryDirectory

    from semel.cli.demo.tour import tour

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the directory is removed then too
    with TemporaryDirectory(prefix="semel-demo-") as directory:
        tally = run_async(tour(Path(directory), _stage))
    report(tally)


def report(tally: "Tally") -> None:
    from rich import box
    from rich.table import Column, Table
    from rich.text import Text

    columns = Column("expected", justify="right"), Column("counted", justify="right")
    table = Table("", *columns, "", box=box.ROUNDED, border_style="dim")
    for line in tally.lines():
        mark = Text("ok", "green") if line.right else Text("WRONG", "bold red")
        table.add_row(line.what, f"{line.expected:,}", f"{line.counted:,}", mark)
    out = console()
    out.print("", table, sep="")
    if not all(line.right for line in tally.lines()):
        raise SemelError("the counts disagree, which is a bug in semel. Please report it, with this table.")
    out.print(f"Each of the {len(tally.orders):,} orders took effect exactly once.", style="bold green")
    out.print(
        f"The kill left {counted(tally.replays_after_kill, 'charge')} unconfirmed. "
        "semel asked again with the same Idempotency-Key, and nobody paid twice."
    )


@contextmanager
def _stage(text: str) -> Iterator[None]:
    out, began = console(), time.monotonic()
    with out.status(text):
        yield
    out.print(f"{time.monotonic() - began:5.1f}s  {text}")
