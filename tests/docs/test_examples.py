"""The README and the tutorial, followed as a reader would: save each named file, and type each `$` line in a shell."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.pages import DOCS, README, blocks
from tests.support.workers import ROOT

# For machines that have Python's SQLite and not its shell.
SQLITE3 = f"""#!{sys.executable}
import sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
for row in database.execute(sys.argv[2]) if sys.argv[2:] else database.executescript(sys.stdin.read()):
    print(*row, sep="|")
"""


@pytest.fixture
def shell(broker, tmp_path):
    """Runs a line in `tmp_path`, on the test broker, and returns what a terminal would show."""
    spare = tmp_path / "bin" / "sqlite3"
    spare.parent.mkdir()
    spare.write_text(SQLITE3)
    spare.chmod(0o755)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], str(spare.parent)])
    env = os.environ | {"PATH": path, "KAFKA_BROKER": broker.address, "SEMEL_LOG_FORMAT": "text"}

    def run(line):
        # Without the `exit`, bash would become the command, and not be there to report a kill.
        command = ["bash", "-o", "pipefail", "-c", f"{line}\nexit $?"]
        return subprocess.run(
            command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=90
        )

    return run


def follow(session, shell):
    """Output has to be as shown, where `...` stands for any text. A line that shows none has only to succeed."""
    commands = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE)
    assert commands
    for line, shown in commands:
        done = shell(line)
        assert done.returncode == (137 if "Killed" in shown else 0), f"{line}\n{done.stdout}"
        pattern = ".*".join(re.escape(part.strip()) for part in _plain(shown).split("..."))
        assert not shown or re.fullmatch(pattern, _plain(done.stdout), re.DOTALL), f"{line}\n{done.stdout}"


def _plain(text):
    """A table's rules and padding depend on the width of what varies."""
    return " ".join(text.replace("─", "").split())


def test_the_readmes_pipeline_is_the_shipped_one_and_runs_as_shown(shell, tmp_path, name):
    [pipeline] = [block for block in blocks(README) if block.file == "config/shop.toml"]
    assert pipeline.text == (ROOT / pipeline.file).read_text()
    assert len(pipeline.text.splitlines()) < 20

    shutil.copytree(ROOT / "config", tmp_path / "config")
    own_names = pipeline.text.replace('"shop"', f'"{name}"').replace('topic = "orders"', f'topic = "{name}"')
    (tmp_path / pipeline.file).write_text(own_names)  # The broker is shared.
    [session] = [block.text for block in blocks(README) if block.language == "console"]
    follow(session, shell)


@pytest.mark.parametrize("page", [README, DOCS / "steps.md"], ids=lambda page: page.name)
def test_what_is_quoted_from_the_bookshop_is_in_it(page):
    source = "".join(path.read_text() for path in (ROOT / "config").glob("*bookshop.py"))
    quoted = [block.text for block in blocks(page) if block.language == "python" and re.search("Order|sim", block.text)]
    lines = [re.sub(r"  #.*| \.\.\.$", "", line) for text in quoted for line in text.splitlines()]
    assert len(lines) > 8
    assert [line for line in lines if line not in source and "model=Order" not in line] == []


def test_the_tutorial_runs_as_shown(shell, tmp_path):
    for block in blocks(DOCS / "tutorial.md"):
        if block.file:
            # The test broker allows a shorter session, and so a shorter wait after the kill.
            (tmp_path / block.file).write_text(block.text.replace('timeout = "6s"', 'timeout = "2s"'))
        elif block.language == "console":
            follow(block.text, shell)
    assert (tmp_path / "receipts.txt").read_text() == "Receipt for order 1\nReceipt for order 2\n"
