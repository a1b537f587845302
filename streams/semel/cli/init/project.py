"""What a new project holds. Its templates end in `.tmpl`, so that no tool takes them for semel's own code."""

import os
import re
import unicodedata
from importlib.metadata import version
from pathlib import Path

from semel.core.errors import SemelError

_TEMPLATES = Path(__file__).with_name("templates")
_LONGEST_NAME = 40


def app_name(directory: Path) -> str:
    """The directory's name, in a form that suits an app, its topics and a container image."""
    try:
        own = Path(os.path.abspath(directory)).name
    except FileNotFoundError:
        raise SemelError("the current directory has been deleted. Change to another.") from None
    letters = "".join(each for each in unicodedata.normalize("NFKD", own) if not unicodedata.combining(each))
    return "-".join(re.findall("[a-z0-9]+", letters.casefold()))[:_LONGEST_NAME].rstrip("-") or "app"


def files_of(name: str, *, toml: bool) -> dict[str, str]:
    """Each file's text, by its name."""
    own = ("semel.toml", "database.py") if toml else ("app.py",)
    folder, release = _TEMPLATES / ("toml" if toml else "python"), version("semel").partition("+")[0]

    def filled(file: str) -> str:
        template = f"{file.lstrip('.')}.tmpl"
        text = ((folder if (folder / template).exists() else _TEMPLATES) / template).read_text(encoding="utf-8")
        return text.replace("{{name}}", name).replace("{{version}}", release)

    return {file: filled(file) for file in (*own, "events.jsonl", "test_app.py", "Dockerfile", ".gitignore")}
