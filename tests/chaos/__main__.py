"""`make chaos`. The long run by default; `ARGS='--faults 12 --deliveries 3000'` gives a short one."""

import faulthandler
import secrets
import shutil
import sys
import tempfile
from pathlib import Path

import click

from tests.chaos.run import Run


@click.command(context_settings={"show_default": True})
@click.option("--seed", type=int, help="Fixes the load and the faults. By default a new one.")
@click.option("--faults", type=click.IntRange(min=0), default=200)
@click.option("--deliveries", type=click.IntRange(min=1000), default=100_000)
def main(seed, faults, deliveries):
    """Run three workers under random faults, and count their effects at the receivers."""
    faulthandler.enable()
    seed = secrets.randbelow(10**6) if seed is None else seed
    directory = Path(tempfile.mkdtemp(prefix="semel-chaos-"))
    click.echo(f"Seed {seed}. The logs are in {directory}, and stay there if the run fails.")
    report = Run(directory, seed=seed, fault_count=faults, deliveries=deliveries, say=click.echo)()
    click.echo(f"\n{report}")
    if report.breaches:
        sys.exit(f"Seed {seed}. The logs are in {directory}.")
    shutil.rmtree(directory)


main()
