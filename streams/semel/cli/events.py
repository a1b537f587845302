"""`semel list`, and how any command prints an open event."""

from typing import TYPE_CHECKING, Any

import click

from semel.cli.common import counted, json_option, load_app, on_kafka, pipeline_of, print_json, print_table
from semel.cli.selector import KEYS_HELP, with_selector
from semel.cli.times import age

if TYPE_CHECKING:
    from semel.operations.events import OpenEvent
    from semel.operations.selection import Selector

_YEAR_9999 = 253_402_300_799  # a producer may give a record any timestamp


@click.command("list", epilog=KEYS_HELP)
@with_selector
@click.option("--limit", type=click.IntRange(min=1), help="At most this many. By default 100, or all with --json.")
@json_option
def list_(pipeline: str, selector: "Selector", limit: int | None, as_json: bool) -> None:
    """List the events that are not finished, oldest first."""
    from semel.operations.events import list_events
    from semel.operations.selection import written

    app = load_app()
    chosen = pipeline_of(app, pipeline)
    events = on_kafka(app, lambda log: list_events(log, app.settings, chosen, selector))
    if as_json:
        for event in events[:limit]:
            print_json(record_of(pipeline, event))
        return
    if shown := events[: limit or 100]:
        rows = ((written(each.key), status_of(each), each.step, age(each.since), each.error) for each in shown)
        print_table(["key", "status", "step", "for", "error"], rows)
    rest = f"; the first {len(shown):,} are shown. Use --limit or --json for more" if shown != events else ""
    click.echo(f"{counted(len(events), 'open event')}{rest}.", err=True)


def status_of(event: "OpenEvent") -> str:
    return f"{event.status} in {event.rerun}" if event.rerun else event.status


def record_of(pipeline: str, event: "OpenEvent") -> dict[str, Any]:
    from semel.core.audit import timestamp

    plain = {name: getattr(event, name) for name in ("key", "lane", "status", "step", "error", "done", "claimed")}
    times = {"since": timestamp(event.since), "sent": timestamp(min(event.sent, _YEAR_9999))}
    rerun = {"rerun": event.rerun} if event.rerun else {}
    return {"pipeline": pipeline} | plain | times | {"source": event.source._asdict()} | rerun


def facts_of(event: "OpenEvent") -> dict[str, str | None]:
    """How it stands now, by name. What is None does not apply."""
    return {
        "status": f"{status_of(event)} for {age(event.since)}",
        "step": event.step,
        "error": event.error,
        "claimed": ", ".join(event.claimed),
    }
