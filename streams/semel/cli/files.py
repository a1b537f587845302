"""The options that say how a file of events or keys is read."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

F = TypeVar("F", bound=Callable[..., None])

FILE = click.Path(allow_dash=True, readable=False, path_type=Path)  # the reader says what is wrong with it
_FORMATS = "jsonl, json, csv, tsv or text; with Kafka keys, records, kcat or console. By default, as the suffix says."
_ENCODING = click.option("--encoding", metavar="NAME", help="Such as cp1252, if the file is not UTF-8 or UTF-16.")


def file_options(command: F) -> F:
    """Adds the keyword arguments of `read_entries`."""
    for option in (
        click.option("--delimiter", metavar="CHAR", help="Between CSV's cells, or a console line's key and value."),
        _ENCODING,
        click.option("--format", metavar="NAME", help=_FORMATS),
    ):
        command = option(command)
    return command


def key_list_options(command: F) -> F:
    """Adds `keys_from`, and the keyword arguments of `read_keys`."""
    for option in (
        click.option("--verbatim", is_flag=True, help="Each line of that file is a key: it has no header or quotes."),
        _ENCODING,
        click.option("--keys-from", type=FILE, metavar="FILE", help="A key on each line, or CSV; - is stdin."),
    ):
        command = option(command)
    return command
