"""mypy and pyright follow a pipeline's model through a user's program."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.workers import ROOT

PROGRAM = Path(__file__).with_name("shop.py.txt").read_text()
SOURCES = [str(ROOT / "streams"), str(ROOT / "processors")]


def run(directory, *command, **env):
    done = subprocess.run(command, cwd=directory, env=os.environ | env, capture_output=True, text=True, timeout=200)
    assert done.returncode == 1 and done.stdout, done.stdout + done.stderr
    return done.stdout


def mypy(directory):
    command = "-m", "mypy", "--strict", "--output=json", "--follow-imports=silent", "shop.py"
    output = run(directory, sys.executable, *command, MYPYPATH=os.pathsep.join(SOURCES), PYTHONPATH="")
    return [(each["line"], each["severity"], each["message"]) for each in map(json.loads, output.splitlines())]


def pyright(directory):
    # The package's own launcher would look for a newer release, and download Node.js if there were none.
    bundled = Path(pytest.importorskip("pyright").__file__).parent / "dist" / "index.js"
    node = shutil.which("node") or pytest.skip("pyright needs Node.js")
    (directory / "pyrightconfig.json").write_text(json.dumps({"extraPaths": SOURCES, "typeCheckingMode": "standard"}))
    output = run(directory, node, bundled, "--outputjson", "--pythonpath", sys.executable, "shop.py")
    found = json.loads(output)["generalDiagnostics"]
    return [(each["range"]["start"]["line"] + 1, each["severity"], each["message"]) for each in found]


@pytest.mark.parametrize("checker", [mypy, pyright])
def test_a_checker_reveals_the_model_and_rejects_the_wrong_lines_alone(checker, tmp_path):
    (tmp_path / "shop.py").write_text(PROGRAM)
    lines = dict(enumerate(PROGRAM.splitlines(), 1))
    said = checker(tmp_path)

    rejected = {line: message for line, severity, message in said if severity == "error"}
    assert rejected.keys() == {number for number, line in lines.items() if line.endswith("# rejected")}, rejected

    shown = ((line, re.fullmatch(r'(?:Revealed type|Type of ".*") is "(.*)"', message)) for line, _, message in said)
    revealed = {line: re.sub(r"\w+\.", "", found[1]) for line, found in shown if found}
    assert revealed == {number: line.partition("# is ")[2] for number, line in lines.items() if "# is " in line}
