"""`semel list` and `semel show`."""

from typing import TYPE_CHECKING, Any

import click

from semel.cli.common import counted, json_option, load_app, on_kafka, pipeline_of, print_json, print_table, printable
from semel.cli.selector import KEYS_HELP, with_selector
from semel.cli.times import age
from semel.core.secrets import scrub

if TYPE_CHECKING:
    from semel.operations.events import OpenEvent, Story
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
            print_json(_record(pipeline, event))
        return
    if shown := events[: limit or 100]:
        rows = ((written(each.key), _status(each), each.step, age(each.since), each.error) for each in shown)
        print_table(["key", "status", "step", "for", "error"], rows)
    rest = f"; the first {len(shown):,} are shown. Use --limit or --json for more" if shown != events else ""
    click.echo(f"{counted(len(events), 'open event')}{rest}.", err=True)


@click.command(epilog=KEYS_HELP)
@click.argument("pipeline")
@click.argument("key")
@json_option
def show(pipeline: str, key: str, as_json: bool) -> None:
    """Tell one event's story, and how it stands now."""
    from semel.operations import events
    from semel.operations.selection import parse_key, written

    app, parts = load_app(), parse_key(key)
    chosen = pipeline_of(app, pipeline)
    story = on_kafka(app, lambda log: events.show(log, app.settings, chosen, parts))
    if not story.records and story.event is None:
        raise click.ClickException(f"no open event and no audit record has the key {written(parts)}. {KEYS_HELP}")
    if story.omitted:
        click.echo(f"Left out: {counted(story.omitted, 'earlier record')}. `semel audit` has all.", err=True)
    if not as_json:
        _print_story(story)
        return
    for record in story.records:
        print_json(record)
    if story.event is not None and story.content is not None:
        content = {name: part for name, part in vars(story.content).items() if part not in (None, False)}
        print_json(_record(pipeline, story.event) | {"results": story.results} | content)


def _print_story(story: "Story") -> None:
    import json

    if story.records:
        print_table(["at", "outcome", "step", "attempt", "source", "detail"], map(_row, story.records))
    if (event := story.event) is None or (content := story.content) is None:
        return
    facts = {
        "status": f"{_status(event)} for {age(event.since)}",
        "step": event.step,
        "error": event.error,
        "passed": story.results and json.dumps(story.results, ensure_ascii=False),
        "claimed": ", ".join(event.claimed),
        "Kafka key": content.kafka_key,
        "value": "none: the record is a tombstone" if content.tombstone else content.value,
        "note": content.unreadable and f"bytes are shown, because {content.unreadable}",
    }
    click.echo()
    width = 9 if content.kafka_key else 8
    for name, text in facts.items():
        if text:
            click.echo(f"{name:{width}} {printable(scrub(text))}")


def _status(event: "OpenEvent") -> str:
    return f"{event.status} in {event.rerun}" if event.rerun else event.status


def _row(record: dict[str, Any]) -> list[object]:
    source = record["source"] and "{topic}/{partition}@{offset}".format_map(record["source"])
    details = [record.get(name) for name in ("rerun", "action", "verdict", "error", "reason")]
    detail = "; ".join(filter(None, [*details, record.get("by") and f"by {record['by']}"]))
    return [record["at"], record["outcome"], record.get("step"), record.get("attempt"), source, detail]


def _record(pipeline: str, event: "OpenEvent") -> dict[str, Any]:
    from semel.core.audit import timestamp

    plain = {name: getattr(event, name) for name in ("key", "lane", "status", "step", "error", "done", "claimed")}
    times = {"since": timestamp(event.since), "sent": timestamp(min(event.sent, _YEAR_9999))}
    rerun = {"rerun": event.rerun} if event.rerun else {}
    return {"pipeline": pipeline} | plain | times | {"source": event.source._asdict()} | rerun
