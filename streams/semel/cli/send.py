"""`semel send`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from semel.cli.common import counted, load_app, on_kafka, pipeline_of, progress_bar
from semel.cli.files import FILE, file_options

if TYPE_CHECKING:
    from semel.engine.log import Log


@click.command()
@click.argument("pipeline")
@click.argument("file", type=FILE)
@click.option("--times", type=click.IntRange(min=1), default=1, metavar="N", help="Send the whole file N times.")
@file_options
def send(pipeline: str, file: Path, times: int, **reading: Any) -> None:
    """Publish a file's events to a pipeline's topic.

    FILE is JSON Lines, JSON or CSV, or - for standard input. A broken file sends nothing.
    """
    from semel.operations.files import read_events, size_of
    from semel.operations.ids import IdCheck
    from semel.operations.send import Sender

    app = load_app()
    chosen = pipeline_of(app, pipeline)
    sender = Sender(app.settings, chosen)
    size, ids = size_of(file), IdCheck(app.settings, chosen)

    def events(doing: str, rounds: int, check_row: IdCheck | None = None) -> Iterator[bytes]:
        def advance(position: int) -> None:
            show(doing, done + position, size * rounds)

        done, on_progress = 0, advance if sys.stderr.isatty() else None
        for _ in range(rounds):
            yield from read_events(file, on_progress=on_progress, check_row=check_row, **reading)
            done += size

    async def publish(log: "Log") -> None:
        await sender.prepare(log, survey)
        await sender.send(log, events("Sending", times))

    with progress_bar() as show:
        survey = sender.survey(events("Reading", 1, ids))
        if survey.events:
            on_kafka(app, publish)
    if not survey.events:
        click.echo("The file holds no events, so nothing was sent.")
        return
    repeated = f" {times:,} times" if times > 1 else ""
    click.echo(f'Sent {counted(survey.events, "event")}{repeated} to the topic "{sender.topic}".')
    for outcome, count in sorted(survey.refused.items()):
        which = "them or their items" if chosen.split else "them"
        click.echo(f"{count:,} of {which} will be {outcome}. `semel check --sample` says why.")
