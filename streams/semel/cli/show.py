"""`semel show`."""

from typing import TYPE_CHECKING, Any

import click

from semel.cli.common import counted, json_option, load_app, on_kafka, pipeline_of, print_json, print_table, printable
from semel.cli.events import facts_of, record_of
from semel.cli.selector import KEYS_HELP
from semel.core.secrets import scrub

if TYPE_CHECKING:
    from semel.operations.story import Story


@click.command(epilog=KEYS_HELP)
@click.argument("pipeline")
@click.argument("key")
@json_option
def show(pipeline: str, key: str, as_json: bool) -> None:
    """Tell one event's story, and how it stands now."""
    from semel.operations.selection import parse_key, written
    from semel.operations.story import show as tell

    app, parts = load_app(), parse_key(key)
    chosen = pipeline_of(app, pipeline)
    story = on_kafka(app, lambda log: tell(log, app.settings, chosen, parts))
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
        print_json(record_of(pipeline, story.event) | {"results": story.results} | content)


def _print_story(story: "Story") -> None:
    import json

    if story.records:
        print_table(["at", "outcome", "step", "attempt", "source", "detail"], map(_row, story.records))
    if (event := story.event) is None or (content := story.content) is None:
        return
    facts = facts_of(event) | {
        "passed": story.results and json.dumps(story.results, ensure_ascii=False),
        "Kafka key": content.kafka_key,
        "value": "none: the record is a tombstone" if content.tombstone else content.value,
        "note": content.unreadable and f"bytes are shown, because {content.unreadable}",
    }
    click.echo()
    width = 9 if content.kafka_key else 8
    for name, text in facts.items():
        if text:
            click.echo(f"{name:{width}} {printable(scrub(text))}")


def _row(record: dict[str, Any]) -> list[object]:
    source = record["source"] and "{topic}/{partition}@{offset}".format_map(record["source"])
    details = [record.get(name) for name in ("rerun", "action", "verdict", "error", "reason")]
    detail = "; ".join(filter(None, [*details, record.get("by") and f"by {record['by']}"]))
    return [record["at"], record["outcome"], record.get("step"), record.get("attempt"), source, detail]
