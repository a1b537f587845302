"""`semel init`."""

import os
from pathlib import Path

import click


@click.command()
@click.argument("directory", type=click.Path(readable=False, path_type=Path), default=".")
@click.option("--toml", is_flag=True, help="Write the app in TOML, with built-in steps. By default it is in Python.")
def init(directory: Path, toml: bool) -> None:
    """Write a small project that runs at once.

    It has an app, sample events, a test and a Dockerfile. DIRECTORY is by default the current one, and is made if it
    is missing. If any file is in the way, nothing is written.
    """
    from semel.cli.init.advice import advice
    from semel.cli.init.project import app_name, files_of
    from semel.cli.init.writing import write_new

    name = app_name(directory)
    files = files_of(name, toml=toml)
    # Python would import such a package in place of the module.
    rivals = [f"{file.removesuffix('.py')}/__init__.py" for file in files if file.endswith(".py")]
    write_new(directory, files, rivals)
    click.echo(f'Wrote the app "{name}": {", ".join(files)}.\n')
    # As the file system spells it, so that the path is right in any encoding.
    click.echo(os.fsencode(advice(directory, toml=toml)))
