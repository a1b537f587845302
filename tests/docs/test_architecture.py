"""The architecture page agrees with the code."""

import re

from semel.engine.state import Input
from tests.docs.diagram import diagram
from tests.docs.pages import DOCS
from tests.support.workers import ROOT

PAGE = (DOCS / "architecture.md").read_text()


def test_the_state_diagram_is_made_from_the_tables():
    assert diagram() in PAGE, "Paste in what `python -m tests.docs.diagram` prints."
    assert [input.name for input in Input if f"`{input.name}`" not in PAGE] == []


def test_the_modules_that_it_names_exist():
    named = re.findall(r"`((?:\w+/)*\w+\.py)`", PAGE)
    assert named
    assert [name for name in named if not (ROOT / "streams/semel/engine" / name).exists()] == []
