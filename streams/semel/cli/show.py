"""`semel show`."""

from typing import TYPE_CHECKING, Any

import click

from semel.cli import common
from semel.cli.common import counted, json_option, load_app, pipeline_of, print_json, print_table, printable
from semel.cli.events import facts_of, record_of, status_of
from semel.cli.selector import KEYS_HELP
from semel.core.event import spoken_source
from semel.core.secrets import scrub

if TYPE_CHECKING:
    from semel.log import Log
    from semel.operations.finding.lane import Lane, Member
    from semel.operations.finding.search import Found
    from semel.operations.story import Story


@click.command(epilog=KEYS_HELP)
@click.argument("pipeline", required=False)
@click.argument("key", required=False)
@click.option(
    "--lane", metavar="VALUE", help="List the events with this value of order_by. By default in all pipelines."
)
@click.option(
    "--limit", type=click.IntRange(min=1), help="At most this many of a lane. By default 100, or all with --json."
)
@json_option
def show(pipeline: str | None, key: str | None, lane: str | None, limit: int | None, as_json: bool) -> None:
    """Tell one event's story, or list a lane's events."""
    from semel.operations.finding.search import PAGE, Finder
    from semel.operations.lookup import opened

    if (key is None) == (lane is None):
        raise click.UsageError("Give PIPELINE and KEY for one event, or else --lane VALUE for all of a lane's.")
    if limit and lane is None:
        raise click.UsageError("--limit goes with --lane.")
    app = load_app()
    chosen = list(app.pipelines.values()) if pipeline is None else [pipeline_of(app, pipeline)]

    async def find(log: "Log") -> "Found":
        async with opened(log, app.settings, app.pipelines.values()) as lookup:
            search = Finder(log, app.settings, lookup)
            if key is None:
                return await search.lanes(chosen, lane or "", limit=limit or (None if as_json else PAGE))
            found = await search.keys(chosen, key)
            if not found.stories and chosen[0].order_by:
                found.lanes = (await search.lanes(chosen, key, limit=1)).lanes
            return found

    found = common.on_kafka(app, find)
    if not (found.stories if lane is None else found.lanes):
        raise click.ClickException(printable(_miss(found, [each.name for each in chosen], lane is None)))
    for name, story in found.stories[:1]:
        _tell(name, story, as_json)
    for name, story in found.stories[1:]:
        _note(f"Another event has a key much like it: {_command(name, story.member.key)}")
    for name, each in found.lanes:
        _list(name, each, as_json)
    if found.lanes and (gaps := _gaps(found)):
        _note(" ".join(gaps))


def _miss(found: "Found", pipelines: list[str], by_key: bool) -> str:
    from semel.core.audit import timestamp
    from semel.operations.selection import written

    if found.lanes:
        name, lane = found.lanes[0]
        command = _command(name, lane.name, "--lane")
        return f"no event has the key {written(lane.name)}, but a lane has that value. List its events: {command}"
    what = f"{'key' if by_key else 'lane'} {' or '.join(map(written, found.tried))}"
    reach = f"The audit goes back to {timestamp(found.since)}." if found.since else "The audit is empty."
    said = f"no open event and no audit record of {', '.join(pipelines)} has the {what}."
    return " ".join([said, reach, *_gaps(found), *found.hints])


def _gaps(found: "Found") -> list[str]:
    from semel.core.audit import timestamp

    gaps = [f"About {counted(found.behind, 'record')} of the audit could not be searched yet."] if found.behind else []
    if found.lanes_since:
        gaps.append(
            f"Audit records up to {timestamp(found.lanes_since)} have no lane. Find those events by their keys."
        )
    return gaps


def _command(pipeline: str, name: tuple[str, ...], *option: str) -> str:
    import shlex

    from semel.operations.selection import written

    return shlex.join(["semel", "show", pipeline, *option, written(name)])


def _note(text: str) -> None:
    click.echo(printable(text), err=True)


def _tell(pipeline: str, story: "Story", as_json: bool) -> None:
    if story.trail.omitted:
        _note(f"Left out: {counted(story.trail.omitted, 'earlier record')}. `semel audit` has all.")
    if not as_json:
        _print_story(story)
        return
    told = {
        name: part for name, part in (vars(story.content) if story.content else {}).items() if part not in (None, False)
    }
    told |= {name: text for name in ("gone", "doubt") if (text := getattr(story, name))}
    if story.lane:
        told["neighbours"] = [_record(pipeline, story.lane.name, each) for each in story.lane.members]
    if story.event:
        lines = [*story.records, record_of(pipeline, story.event) | {"results": story.results} | told]
    else:  # on the last record, so that every line of a finished event is one of the audit's
        event = _record(pipeline, story.lane.name if story.lane else None, story.member) | told
        lines = [*story.records[:-1], story.records[-1] | {"event": event}]
    for line in lines:
        print_json(line)


def _print_story(story: "Story") -> None:
    import json

    from semel.operations.selection import written

    if story.records:
        print_table(["at", "outcome", "step", "attempt", "source", "detail"], map(_row, story.records))
    facts = facts_of(story.event) if story.event else {"status": story.member.outcome}
    facts |= {
        "lane": written(story.lane.name) if story.lane else None,
        "passed": json.dumps(story.results, ensure_ascii=False) if story.results else None,
    }
    if content := story.content:
        notes = [content.unreadable and f"bytes are shown, because {content.unreadable}", story.doubt]
        value = "none: the record is a tombstone" if content.tombstone else content.value
        facts |= {"Kafka key": content.kafka_key, "value": value, "note": "; ".join(filter(None, notes))}
    else:
        facts["value"] = f"not shown: {story.gone}"
    click.echo()
    width = max(8, *(len(name) for name, text in facts.items() if text))
    for name, text in facts.items():
        if text:
            click.echo(f"{name:{width}} {printable(scrub(text))}")
    if story.lane and len(story.lane.members) > 1:
        click.echo("\nIts neighbours in the lane:")
        _print_members(story.lane, story.member.key)


def _row(record: dict[str, Any]) -> list[object]:
    source = record["source"] and "{topic}/{partition}@{offset}".format_map(record["source"])
    details = [record.get(name) for name in ("rerun", "action", "verdict", "error", "reason")]
    detail = "; ".join(filter(None, [*details, record.get("by") and f"by {record['by']}"]))
    return [record["at"], record["outcome"], record.get("step"), record.get("attempt"), source, detail]


def _list(pipeline: str, lane: "Lane", as_json: bool) -> None:
    from semel.operations.selection import written

    if as_json:
        for member in lane.members:
            print_json(_record(pipeline, lane.name, member))
    else:
        click.echo(f"{pipeline}, lane {written(lane.name)}")
        _print_members(lane)
    count = counted(len(lane.members), "event")
    if sides := " and ".join(side for side in ("earlier", "later") if getattr(lane, side)):
        _note(f"{count} of a lane with {lane.open:,} open. It has {sides} ones: raise --limit, or use --json alone.")
    elif not as_json:
        _note(f"{count}, {lane.open:,} open.")


def _print_members(lane: "Lane", marked: tuple[str, ...] = ()) -> None:
    from semel.core.audit import timestamp
    from semel.operations.selection import written

    def row(member: "Member") -> list[object]:
        status, at, details = member.outcome, member.ended, member.remarks
        if event := member.event:
            status, at = ", ".join(filter(None, [status, status_of(event)])), event.since
            details = [f"{name}: {text}" for name, text in facts_of(event).items() if text and name != "status"]
        key = written(member.key) + " (its hash)" * member.hashed + " (this one)" * (member.key == marked)
        source = member.source and spoken_source(member.source)
        return [key, status, at and timestamp(at), source, "; ".join(details)]

    print_table(["key", "status", "since", "source", "detail"], map(row, lane.members))


def _record(pipeline: str, lane: tuple[str, ...] | None, member: "Member") -> dict[str, Any]:
    """An open event's is that of `semel list`. A finished one has its outcome as its status."""
    from semel.core.audit import timestamp

    flags = {name: True for name in ("hashed", "erased") if getattr(member, name)}
    counts = {"duplicates": member.life.duplicates, "reruns": member.life.reruns}
    if member.event:
        return record_of(pipeline, member.event) | {"open": True} | counts | flags
    source, since = member.source and member.source._asdict(), member.ended and timestamp(member.ended)
    plain = {"pipeline": pipeline, "key": member.key, "lane": lane, "status": member.outcome}
    return plain | {"since": since, "source": source, "open": False} | counts | flags
