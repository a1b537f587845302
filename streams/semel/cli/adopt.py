"""`semel adopt`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from semel.cli import common
from semel.cli.files import FILE
from semel.cli.selector import KEYS_HELP
from semel.core.errors import within

if TYPE_CHECKING:
    from semel.kafka.log import KafkaLog
    from semel.operations.adoption import Adopted
    from semel.operations.copies import OnProgress
    from semel.operations.selection import Key


@click.command(epilog=KEYS_HELP)
@click.argument("pipeline")
@click.option("--group", metavar="GROUP", help="The older consumer's group. The pipeline goes on from its offsets.")
@click.option("--keys-from", type=FILE, metavar="FILE", help="A file with one key on each line; - is stdin.")
@click.option("--abandon-unfinished", is_flag=True, help="Even if GROUP is a pipeline's that has unfinished events.")
@common.reason_option
@common.by_option
@common.json_option
def adopt(
    pipeline: str, group: str | None, keys_from: Path | None, abandon_unfinished: bool, as_json: bool, **who: Any
) -> None:
    """Record an older consumer's events as completed, running nothing."""
    from semel.kafka.groups import KafkaSurvey
    from semel.operations.adoption import Adoption

    if bool(group) == (keys_from is not None):
        raise click.UsageError("Give either --group or --keys-from.")
    app = common.load_app()
    chosen = common.pipeline_of(app, pipeline)

    async def work(log: "KafkaLog", show: "OnProgress") -> "Adopted":
        adoption = Adoption(log, KafkaSurvey(log), app.settings, chosen, on_progress=show, workers=app.conf.id, **who)
        if keys_from is not None:
            return await adoption.from_keys(lambda: _keys(keys_from))
        return await adoption.from_group(group or "", abandon_unfinished=abandon_unfinished)

    with common.progress_bar() as show:
        adopted = common.on_kafka(app, lambda log: work(log, show))
    offsets = {str(place): offset for place, offset in sorted(adopted.offsets.items())}
    if as_json:
        places = {"offsets": offsets, "unread": list(map(str, adopted.unread))}
        common.print_json({"pipeline": pipeline} | vars(adopted) | places)
        return
    if offsets:
        common.print_table(["partition", "goes on from"], offsets.items())
    click.echo(f"Adopted {common.counted(adopted.new, 'key')}; {adopted.known:,} more were repeats or known already.")
    if adopted.keyless:
        click.echo(f"Left out as invalid or skipped: {common.counted(adopted.keyless, 'event')}.")
    for place in adopted.unread:
        click.echo(f"The group has no offset for {place}, so none of its records were adopted.")


def _keys(path: Path) -> "Iterator[Key]":
    from semel.operations.files import read_events
    from semel.operations.selection import parse_line

    for number, line in enumerate(read_events(path, format="text"), 1):
        if text := line.decode().strip():
            with within(f"--keys-from, key {number}"):
                yield parse_line(text)
