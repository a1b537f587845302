"""`semel send`."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from semel.cli.common import counted, load_app, on_kafka, pipeline_of, progress_bar
from semel.cli.files import FILE, file_options

if TYPE_CHECKING:
    from semel.log import Log, Outgoing


@click.command()
@click.argument("pipeline")
@click.argument("file", type=FILE)
@click.option("--times", type=click.IntRange(min=1), default=1, metavar="N", help="Send the whole file N times.")
@file_options
def send(pipeline: str, file: Path, times: int, **reading: Any) -> None:
    """Publish a file's events to a pipeline's topic.

    FILE is JSON Lines, JSON or CSV, or - for standard input. Its values are written in the pipeline's format.
    For Kafka keys and tombstones, see --format. A broken file sends nothing.
    """
    from semel.operations.file_records import read_checked, read_records
    from semel.operations.files import DUMPS
    from semel.operations.send import Sender
    from semel.operations.text_files import size_of

    app = load_app()
    chosen = pipeline_of(app, pipeline)
    sender = Sender(app.settings, chosen, has_keys=reading["format"] in DUMPS)
    size = size_of(file)

    def events(doing: str, rounds: int, read: "Callable[..., Iterator[Outgoing]]") -> "Iterator[Outgoing]":
        def advance(position: int) -> None:
            show(doing, done + position, size * rounds)

        done, on_progress = 0, advance if sys.stderr.isatty() else None
        for _ in range(rounds):
            yield from read(file, app.settings, chosen, on_progress=on_progress, **reading)
            done += size

    async def publish(log: "Log") -> None:
        await sender.prepare(log, survey)
        await sender.send(log, events("Sending", times, read_records))

    with progress_bar() as show:
        survey = sender.survey(events("Reading", 1, read_checked))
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
