"""`semel trigger`."""

import time

import click

from semel.cli.common import json_option, load_app, on_kafka, pipeline_of, print_json
from semel.cli.times import instant


@click.command()
@click.argument("pipeline")
@click.option("--at", metavar="TIME", help="The tick's instant, such as 2026-03-01T09:00:00Z. By default now.")
@click.option("--reason", metavar="TEXT", help="Why. Steps read it as `reason`.")
@click.option("--by", metavar="NAME", help="Who fires it. By default user@host.")
@json_option
def trigger(pipeline: str, at: str | None, reason: str | None, by: str | None, as_json: bool) -> None:
    """Fire a pipeline's schedule by hand.

    The tick is an event like any other: if its key has been seen, it is dropped as a duplicate.
    """
    from semel.core.json import loads
    from semel.operations import trigger as operation
    from semel.operations.decisions import operator

    when = time.time() if at is None else instant(at, "--at")
    app = load_app()
    chosen = pipeline_of(app, pipeline)
    operation.check_scheduled(chosen)
    tick = loads(
        on_kafka(app, lambda log: operation.trigger(log, app.settings, chosen, when, by or operator(), reason))
    )
    if as_json:
        print_json({"pipeline": pipeline, **tick})
    else:
        click.echo(f'Sent a tick for {tick["at"]} to pipeline "{pipeline}". It runs unless its key has been seen.')
