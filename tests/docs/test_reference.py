"""Every command, flag, option and status that exists is in the manual."""

import inspect
import re
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import get_args

import click
import pytest

import semel
from semel import sources
from semel.cli import COMMANDS, main
from semel.core.notify import Notify
from semel.core.security import Security
from semel.ledger.formats import Status
from semel.pipeline.stage import Stage
from tests.docs.pages import DOCS, sections

TYPES = [("Step types", each.name, each.value) for each in entry_points(group="semel.steps")] + [
    ("Source types", name, f"semel.sources:{kind}") for name, kind in sources.TYPES.items()
]


def flags(command):
    options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
    return {flag for option in options for flag in option.opts + option.secondary_opts}


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--?[A-Za-z][\w-]*", text))


def options(maker):
    parameters = inspect.signature(maker).parameters.values()
    return {each.name for each in parameters if each.kind is not each.VAR_KEYWORD} - {"self"}


def quoted(text):
    return set(re.findall(r"`(\w+)`", text))


def test_the_flags_before_a_command_are_in_the_reference():
    assert flags(main) <= flags_in((DOCS / "commands.md").read_text().partition("\n## ")[0])


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_a_section_with_all_of_its_flags(name):
    [text] = [text for heading, text in sections(DOCS / "commands.md").items() if name in re.split(r"[, ]+", heading)]
    assert flags(resolve_name(COMMANDS[name])) - flags_in(text) == set()


@pytest.mark.parametrize(
    ("heading", "real"),
    [
        ("App", options(semel.App.__init__)),
        ("Pipeline", options(semel.App.pipeline) - {"name"}),
        ("Step", options(Stage) - {"step"} | {"type"}),
    ],
)
def test_a_table_has_a_row_for_each_option_and_no_other(heading, real):
    assert set(re.findall(r"^\| `(\w+)` \|", sections(DOCS / "configuration.md")[heading], re.MULTILINE)) == real


@pytest.mark.parametrize(("heading", "name", "kind"), TYPES)
def test_a_type_lists_its_options_and_its_page_explains_them(heading, name, kind):
    table = sections(DOCS / "configuration.md")[heading]
    [(page, listed)] = re.findall(rf"^\| \[`{name}`\]\(([^#)]+).*?\| `\w+` \|(.*)", table, re.MULTILINE)
    real = options(resolve_name(kind))
    assert quoted(listed) == real
    assert real - quoted((DOCS / page).read_text()) == set()


@pytest.mark.parametrize(("page", "table"), [("security.md", Security), ("notify.md", Notify)])
def test_the_options_of_an_inner_table_are_on_its_page(page, table):
    assert options(table) - quoted((DOCS / page).read_text()) == set()


def test_the_runbook_has_a_heading_for_each_status():
    headings = re.findall(r"^### (.*)", sections(DOCS / "runbook.md")["Statuses"], re.MULTILINE)
    assert {status for heading in headings for status in heading.split(" and ")} == set(get_args(Status))
