import sys

import pytest

from semel import ConfigError
from semel_processors import Python
from tests.steps.calling import call, event

MODULE = """
LIMIT = 3
def plain(event): return event.value["id"] + 1
async def awaited(event): return event.value["id"] + 2
def two(event, other): ...
async def yields(event): yield
class Shop:
    method = staticmethod(plain)
"""


@pytest.fixture(autouse=True)
def modules(tmp_path, monkeypatch):
    (tmp_path / "my_steps.py").write_text(MODULE)
    (tmp_path / "my_needy.py").write_text("import my_absent")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("my_steps", None)


@pytest.mark.parametrize(
    ("function", "result"),
    [("my_steps:plain", 2), ("my_steps:awaited", 3), ("my_steps:Shop.method", 2), (lambda event: 9, 9)],
)
async def test_a_function_is_found_and_called(function, result):
    assert await call(Python(function, kind="idempotent")) == result


def test_a_keyed_function_has_a_window():
    step = Python("my_steps:plain", kind="keyed", window="1h")
    assert (step.kind, step.window, step.preview(event())) == ("keyed", 3600, "would call my_steps:plain")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("my_steps.plain", "module:attribute"),
        ("my_steps.py:plain", "module:attribute"),
        ("my_absent.inner:plain", 'no module "my_absent"'),
        ("my_needy:plain", 'importing "my_needy" raised ModuleNotFoundError.*my_absent'),
        ("my_steps:plane", 'has no "plane". Choose from: awaited, plain'),
        ("my_steps:LIMIT", "function of one argument"),
        ("my_steps:two", "function of one argument"),
        ("my_steps:yields", "would run nothing"),
    ],
)
def test_a_function_that_cannot_be_called_is_refused_at_load(function, message):
    with pytest.raises(ConfigError, match=message):
        Python(function, kind="unsafe")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "kind is missing"),
        ({"kind": "safe"}, "'idempotent', 'keyed' or 'unsafe'"),
        ({"kind": "keyed"}, "window is missing"),
        ({"kind": "unsafe", "window": "1h"}, "keyed steps alone"),
    ],
)
def test_the_kind_has_to_be_stated(options, message):
    with pytest.raises(ConfigError, match=message):
        Python("my_steps:plain", **options)
