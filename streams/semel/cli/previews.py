"""A preview, for people."""

from typing import TYPE_CHECKING

import click

from semel.cli import common
from semel.core.audit import timestamp

if TYPE_CHECKING:
    from semel.operations.rehearsal import Preview

_MEANINGS = {
    "run": "run: their keys are not in the ledger",
    "resumed": "resume at the step that failed",
    "duplicate": "be dropped as duplicates",
    "too_old": "be refused as too old",
    "skipped": "be skipped by `when`, or as empty",
    "conflict": "be refused as conflicts",
    "invalid": "be refused as invalid",
    "erased": "be dropped, because they were erased",
}


def print_preview(preview: "Preview") -> None:
    click.echo(f"As of {timestamp(preview.at)}, if every call succeeds:")
    for verdict, count in preview.verdicts.items():
        click.echo(f"{count:>13,} would {_MEANINGS[verdict]}")
    click.echo()
    common.print_table(
        ["step", "", "calls", "new", "resumed", "behind them"],
        (
            (name, step.at_most and "at most", step.calls, step.new, step.resumed, step.behind)
            for name, step in preview.steps.items()
        ),
    )
    for remark in preview.remarks:
        click.echo(common.printable(remark))
