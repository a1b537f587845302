"""`semel status`."""

from typing import TYPE_CHECKING, Any

import click

from semel.cli.common import counted, json_option, load_app, on_kafka, pipeline_of, print_json, print_table, printable
from semel.cli.events import word_for
from semel.cli.times import age, ahead, instant_of

if TYPE_CHECKING:
    from semel.kafka.log import KafkaLog
    from semel.operations.standing.holdups import Holdup
    from semel.operations.status import PipelineStatus

_MOST_GROUPS, _MOST_HOLDUPS = 20, 10


@click.command()
@click.argument("pipelines", nargs=-1, metavar="[PIPELINE]...")
@json_option
def status(pipelines: tuple[str, ...], as_json: bool) -> None:
    """Show each pipeline's lag, owners and open events, and what holds it up."""
    from semel.kafka.groups import KafkaSurvey
    from semel.operations.status import status as read_status

    app = load_app()
    chosen = [pipeline_of(app, name) for name in pipelines or app.pipelines]

    async def read(log: "KafkaLog") -> "tuple[list[PipelineStatus], bool]":
        return await read_status(log, app.settings, chosen), await KafkaSurvey(log).is_live(app.conf.id)

    reports, running = on_kafka(app, read)
    for index, report in enumerate(reports):
        if as_json:
            print_json(_record(report) | {"running": running})
        else:
            click.echo("\n" * bool(index) + report.pipeline)
            _print(report, running=running)


def _print(report: "PipelineStatus", *, running: bool) -> None:
    from semel.core.commands import spoken_switch
    from semel.operations.standing.queued import spoken

    for pause in report.pauses:
        what = spoken_switch((None, pause.tag))
        _fact("paused", f"{what}, by {pause.origin or pause.by}, {age(pause.at)} ago", pause.reason)
    if report.behind is None and not report.holdups:
        click.echo("  No worker has run it yet.")
    elif not running:
        click.echo("  No worker is running.")
    for holdup in report.holdups[:_MOST_HOLDUPS]:
        _fact(holdup.kind, _holdup(holdup, running=running), None if holdup.kind == "paused" else holdup.cause)
    if rest := report.holdups[_MOST_HOLDUPS:]:
        click.echo(f"  And {counted(len(rest), 'more cause')}; --json has all.")
    if report.behind is None:
        return
    for each in report.queued:
        what = f"{spoken(each.action, each.done)} for {counted(each.events, 'event')}"
        _fact("queued", f"{what}, by {each.by}, {age(each.at)} ago", each.reason)
    if (behind := report.behind).count:
        late = "" if behind.since is None else f", by {age(behind.since)}"
        _fact("behind", f"{behind.count:,}{late}: {behind.open:,} open and {behind.count - behind.open:,} unread")
    _fact("lag", f"{report.source_lag:,} in the source, {report.lane_lag:,} in the lane topic")
    for owner in report.owners:
        numbers = ", ".join(map(str, owner.partitions))
        _fact("owner", f"run {owner.run} took partition{'s' * (',' in numbers)} {numbers}, {age(owner.since)} ago")
    _fact("open", counted(sum(group.count for group in report.open), "event"))
    if shown := report.open[:_MOST_GROUPS]:
        click.echo()
        rows = ((g.count, word_for(g.status, g.wait), g.step or g.waits_at, age(g.oldest), g.cause) for g in shown)
        print_table(["events", "status", "step", "oldest", "error"], rows)
    if others := report.open[_MOST_GROUPS:]:
        click.echo(f"And {counted(sum(group.count for group in others), 'more event')}; --json has all.")


def _holdup(holdup: "Holdup", *, running: bool) -> str:
    from semel.operations.selection import written

    what = f'step "{holdup.step}"' if holdup.step else "the reading of records"
    if holdup.blocker:
        what = f"behind {written(holdup.blocker)}{' and others' * holdup.others}, {holdup.status} at {what}"
    elif holdup.kind == "outage" and holdup.since:
        what += f" has waited for {age(holdup.since)}, since {instant_of(holdup.since)}"
    parts = [what]
    if holdup.until and holdup.kind == "delayed":
        parts.append(f"the first is due {ahead(holdup.until)}")
    elif holdup.until and running:
        parts.append(f"next try {ahead(holdup.until)}")
    if holdup.oldest is not None:
        waits = "waits" if holdup.count == 1 else "wait"
        parts.append(f"{counted(holdup.count, 'event')} {waits}, the oldest {age(holdup.oldest)} old")
    return "; ".join(parts)


def _fact(name: str, text: str, cause: str | None = None) -> None:
    click.echo(printable(f"  {name:7} {text}{f': {cause}' if cause else ''}"))


def _record(report: "PipelineStatus") -> dict[str, Any]:
    def timed(fields: dict[str, Any]) -> dict[str, Any]:
        times = fields.keys() & {"at", "since", "until", "oldest", "next_try"}
        return fields | {name: instant_of(fields[name]) for name in times}

    told = "pipeline", "tag", "by", "reason", "at", "origin"
    lists = "owners", "open", "outages", "holdups", "queued"
    return (
        vars(report)
        | {name: [timed(vars(each)) for each in getattr(report, name)] for name in lists}
        | {"pauses": [timed({name: getattr(each, name) for name in told}) for each in report.pauses]}
        | {"behind": report.behind and timed(vars(report.behind))}
    )
