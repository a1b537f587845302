"""`semel list`, and how any command prints an open event."""

from typing import TYPE_CHECKING, Any

import click

from semel.cli.common import counted, json_option, load_app, on_kafka, pipeline_of, print_json, print_table
from semel.cli.selector import KEYS_HELP, with_selector
from semel.cli.times import age, ahead, instant_of

if TYPE_CHECKING:
    from semel.kafka.log import KafkaLog
    from semel.operations.events import OpenEvent
    from semel.operations.selection import Selector
    from semel.operations.standing.waits import Wait


@click.command("list", epilog=KEYS_HELP)
@with_selector
@click.option("--limit", type=click.IntRange(min=1), help="At most this many. By default 100, or all with --json.")
@json_option
def list_(pipeline: str, selector: "Selector", limit: int | None, as_json: bool) -> None:
    """List the events that are not finished, oldest first."""
    from dataclasses import replace

    from semel.operations.events import list_events
    from semel.operations.finding.entries import lane_meant
    from semel.operations.selection import written

    app = load_app()
    chosen = pipeline_of(app, pipeline)

    async def find(log: "KafkaLog") -> "list[OpenEvent]":
        found = await list_events(log, app.settings, chosen, selector)
        if found or not (lane := await lane_meant(log, app.settings, chosen, selector.lane)):
            return found
        click.echo(f"Taking that for the lane {written(lane)}.", err=True)
        return await list_events(log, app.settings, chosen, replace(selector, lane=lane))

    events = on_kafka(app, find)
    if as_json:
        for event in events[:limit]:
            print_json(record_of(pipeline, event))
        return
    if shown := events[: limit or 100]:
        rows = ((written(each.key), status_of(each), _step(each), age(each.since), _why(each)) for each in shown)
        print_table(["key", "status", "step", "for", "error"], rows)
    rest = f"; the first {len(shown):,} are shown. Use --limit or --json for more" if shown != events else ""
    click.echo(f"{counted(len(events), 'open event')}{rest}.", err=True)


def word_for(status: str, wait: str | None) -> str:
    return wait if wait and status != "in_doubt" else status


def status_of(event: "OpenEvent") -> str:
    status = word_for(event.status, event.wait.kind if event.wait else None)
    return f"{status} in {event.rerun}" if event.rerun else status


def facts_of(event: "OpenEvent") -> dict[str, str | None]:
    """How it stands now, by name. What is None does not apply."""
    return {
        "status": f"{status_of(event)} for {age(event.since)}",
        "step": _step(event),
        "error": None if event.wait and event.wait.cause == event.error else event.error,
        "waits": event.wait and _waiting(event.wait),
        "blocks": counted(event.blocks, "later event") if event.blocks else None,
        "queued": _queued(event),
        "claimed": ", ".join(event.claimed),
    }


def record_of(pipeline: str, event: "OpenEvent") -> dict[str, Any]:
    plain = {name: getattr(event, name) for name in ("key", "lane", "status", "step", "error", "done", "claimed")}
    record = {"pipeline": pipeline} | plain | {"since": instant_of(event.since), "sent": instant_of(event.sent)}
    wait, queued = event.wait, event.queued
    optional = {
        "rerun": event.rerun,
        "wait": wait and wait._asdict() | {"since": instant_of(wait.since), "until": instant_of(wait.until)},
        "blocks": event.blocks,
        "queued": queued and {name: getattr(queued, name) for name in ("action", "done", "by", "reason")},
    }
    return record | {"source": event.source._asdict()} | {name: part for name, part in optional.items() if part}


def _step(event: "OpenEvent") -> str | None:
    return event.step or (event.wait.step if event.wait and not event.wait.behind else None)


def _why(event: "OpenEvent") -> str:
    queued, why = _queued(event), _waiting(event.wait) if event.wait else event.error
    return "; ".join(filter(None, [queued and f"queued: {queued}", why]))


def _waiting(wait: "Wait") -> str:
    from semel.operations.selection import written

    until = wait.until and ahead(wait.until)
    what = {
        "blocked": f'{"has" if wait.status == "failed" else "is"} {wait.status} at "{wait.step}"',
        "paused": f'"{wait.step}" is paused',
        "outage": f'"{wait.step}" is unavailable',
        "retrying": f'tries "{wait.step}" again',
        "verifying": f'is in doubt at "{wait.step}", and verify is asked',
        "delayed": f'is due at "{wait.step}" {until}',
    }[wait.kind]
    who = (
        f"behind {written(wait.behind)}, which "
        if wait.behind
        else "it " * (wait.kind in ("retrying", "verifying", "delayed"))
    )
    soon = f"; next try {until}" if until not in (None, "now") and wait.kind != "delayed" else ""
    return f"{who}{what}{soon}{f': {wait.cause}' if wait.cause else ''}"


def _queued(event: "OpenEvent") -> str | None:
    from semel.operations.standing.queued import spoken

    if (queued := event.queued) is None:
        return None
    return f"{spoken(queued.action, queued.done)} by {queued.by}, {age(queued.at)} ago"
