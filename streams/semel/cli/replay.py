"""`semel replay`."""

import time
from typing import TYPE_CHECKING, Any

import click

from semel.cli import common
from semel.cli.previews import print_preview
from semel.cli.times import wait_of

if TYPE_CHECKING:
    from semel.kafka.log import KafkaLog
    from semel.log import Log
    from semel.operations.copies import OnProgress
    from semel.operations.replay import Replay, Span

_POLL = 0.2
_STATES = {
    "finished": "Replayed. `semel audit` shows what became of each record.",
    "queued": "Queued: not every partition has a worker that answered. Each goes back when one does.",
    "under_way": "The replay is waiting, and goes on by itself. `semel status` shows its lag and any pause.",
}


@click.command()
@click.argument("pipeline")
@click.option(
    "--from", "since", required=True, metavar="WHEN", help="earliest, latest, 2h, a time, or orders/0@120,orders/1@7."
)
@click.option("--dry-run", is_flag=True, help="Count what would happen, and change nothing.")
@common.reason_option
@common.by_option
@click.option("--wait", default="10s", show_default=True, metavar="TIME", help="Stop watching after so long a halt.")
@common.json_option
def replay(pipeline: str, since: str, dry_run: bool, wait: str, as_json: bool, **who: Any) -> None:
    """Read a pipeline's source again. What has run does not run twice."""
    from semel.operations.rehearsal import preview_rewind
    from semel.operations.replay import parse_start, plan, start_replay

    app, patience = common.load_app(), wait_of(wait)
    chosen = common.pipeline_of(app, pipeline)
    start = parse_start(since, chosen, time.time())

    async def work(log: "KafkaLog", show: "OnProgress") -> "tuple[list[Span], dict[str, Any]]":
        if dry_run:
            spans = await plan(log, app.settings, chosen, start)
            return spans, {"preview": await preview_rewind(log, app.settings, chosen, spans, on_progress=show)}
        longest = await common.worth_waiting(log, app, patience)
        started = await start_replay(log, app.settings, chosen, start, **who)
        return started.spans, {"state": await _watch(log, started, longest, show)}

    with common.progress_bar() as show:
        spans, result = common.on_kafka(app, lambda log: work(log, show))
    if as_json:
        rows = [span.place._asdict() | {"from": span.start, "to": span.end, "was": span.position} for span in spans]
        common.print_json(
            {"pipeline": pipeline, "partitions": rows} | (result["preview"].as_json() if dry_run else result)
        )
        return
    common.print_table(
        ["partition", "was at", "from", "to"], ((str(s.place), s.position, s.start, s.end) for s in spans)
    )
    for place, first, _, position in spans:
        if position < first:
            click.echo(f"Offsets {position} to {first - 1} of {place} were deleted before they were read.")
    if not dry_run:
        click.echo(_STATES[result["state"]])
        return
    click.echo()
    print_preview(result["preview"])
    click.echo("Nothing was changed.")


async def _watch(log: "Log", started: "Replay", patience: float, show: "OnProgress") -> str:
    import asyncio

    from semel.log import LogError

    last, deadline = None, time.monotonic() + patience
    while True:
        try:
            advance = await started.advance(log)
        except LogError as error:
            raise LogError(f"{error}. The replay is stored, and goes on without this command.") from None
        if advance.finished:
            return "finished"
        show("Replaying" if advance.applied else "Waiting for a worker", advance.done, advance.total)
        if advance != last:
            last, deadline = advance, time.monotonic() + patience
        elif time.monotonic() >= deadline:
            return "under_way" if advance.applied else "queued"
        await asyncio.sleep(_POLL)
