"""`semel audit`."""

import sys
from typing import TYPE_CHECKING, Any

import click

from semel.cli.common import json_option, load_app, on_kafka, pipeline_of, print_json, printable, shown_key
from semel.cli.times import since_of
from semel.core.secrets import scrub

if TYPE_CHECKING:
    from semel.kafka.log import KafkaLog

_COLOURS = {
    "completed": "green",
    **dict.fromkeys(["failed", "in_doubt", "invalid", "conflict"], "red"),
    **dict.fromkeys(["retrying", "held", "too_old"], "yellow"),
}
_DETAILS = ("step", "tag", "origin", "rerun", "what", "attempt", "by", "reason", "error")


@click.command()
@click.option("-f", "--follow", is_flag=True, help="Go on printing records as they are committed.")
@click.option("--pipeline", metavar="NAME", help="Only this pipeline's.")
@click.option("--outcome", "outcomes", metavar="OUTCOME", multiple=True, help="Only these. It can be repeated.")
@click.option("--key", metavar="KEY", help="Only keys with this part, or with all the parts in this JSON list.")
@click.option("--lane", metavar="VALUE", help="Only this value of order_by, given as for --key.")
@click.option("--since", metavar="TIME", help="Such as 2h, or 2026-03-01T09:00:00Z.")
@json_option
def audit(
    follow: bool,
    pipeline: str | None,
    outcomes: tuple[str, ...],
    key: str | None,
    lane: str | None,
    since: str | None,
    as_json: bool,
) -> None:
    """Print what happened to each event, oldest first."""
    from semel.operations.audit import Selection, keyed_lanes, read_audit
    from semel.operations.finding.spellings import spellings
    from semel.operations.selection import written

    app = load_app()
    name = None if pipeline is None else pipeline_of(app, pipeline).name
    selection = Selection(name, outcomes, key, since_of(since), lane, keyed_lanes(app.pipelines.values()))
    laneless: dict[str, str] = {}

    def pass_over(record: dict[str, Any]) -> None:
        laneless[str(record.get("pipeline"))] = record["at"]

    async def print_all(log: "KafkaLog") -> None:
        found = False
        async for record in read_audit(log, app.settings, selection, follow=follow, on_laneless=pass_over):
            found = True
            if as_json:
                print_json(record)
            else:
                click.echo(_line(record))
            if follow:
                sys.stdout.flush()
        if not found:
            click.echo("There are no audit records" + ("." if selection == Selection() else " like that."), err=True)
            if lane and (tidy := written(spellings(lane, ())[-1])) != lane:
                click.echo(f"Did you mean --lane {tidy}?", err=True)
        for each, at in laneless.items():
            advice = f'Up to {at}, records of "{each}" have no lane. Look for those with --key.'
            click.echo(printable(advice), err=True)

    try:
        on_kafka(app, print_all)
    except KeyboardInterrupt:
        if not follow:
            raise


def _line(record: dict[str, Any]) -> str:
    rest = [shown_key(record["key"])]
    if isinstance(lane := record.get("lane"), list):
        rest.append(f"lane: {shown_key([*map(str, lane)])}")
    match record.get("source"):
        case {"topic": topic, "partition": partition, "offset": offset}:
            rest.append(f"{topic}/{partition}@{offset}")
    rest += [f"{name}: {record[name]}" for name in _DETAILS if name in record]
    outcome = click.style(printable(f"{record['outcome']:<9}"), fg=_COLOURS.get(record["outcome"]))
    start = f"{record['at']}  {record.get('pipeline') or '-'}"
    return f"{printable(start)}  {outcome}  {printable(scrub('  '.join(rest)))}"
