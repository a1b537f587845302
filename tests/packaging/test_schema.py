"""The JSON Schema of the TOML, held to the reader."""

import json
import tomllib

import pytest
from click.testing import CliRunner
from jsonschema import Draft7Validator

from semel import ConfigError
from semel.cli.schema import schema
from semel.config.building import build
from tests.support.workers import ROOT

SHIPPED = json.loads((ROOT / "config/semel.schema.json").read_text())
APP = """
[app]
name = "shop"
broker = "127.0.0.1:1"
#app
[pipelines.orders]
topic = "orders"
key = "id"
remember = "30d"
#pipeline
[[pipelines.orders.steps]]
name = "save"
type = "http_put"
url = "http://127.0.0.1:1/{id}"
#step
"""


def problems(text):
    as_an_editor_sees_it = json.loads(json.dumps(tomllib.loads(text), default=str))
    return [error.message for error in Draft7Validator(SHIPPED).iter_errors(as_an_editor_sees_it)]


def test_the_shipped_file_is_current():
    Draft7Validator.check_schema(SHIPPED)
    assert json.loads(CliRunner().invoke(schema).stdout) == SHIPPED, "Run: semel schema > config/semel.schema.json"


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/*.toml")), ids=lambda path: path.name)
def test_each_example_is_valid(path):
    assert problems(path.read_text()) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("#app", 'partitions = "${UNSET:-8}"\ncreate_topics = "${UNSET:-true}"'),
        ("#app", 'kafka = { tls = "${UNSET:-false}" }'),
        ("#app", 'notify = { url = "http://127.0.0.1:1", every = "1m", text_only = true }'),
        ("#app", "broker_commit_every = 10"),
        ("#pipeline", 'on_failure = "${UNSET:-continue}"\nstart = 2026-01-01T00:00:00Z'),
        ("#pipeline", 'source = { type = "${UNSET:-rss}", url = "http://127.0.0.1:1" }'),
        ('"30d"', '"forever"'),
        ('"30d"', '"${UNSET:-30}d"'),
        ("#step", 'timeout = 1.5\nrate = "10/s"\ntags = ["a"]\nbody = { a = "id" }'),
    ],
)
def test_what_the_reader_takes_is_valid(old, new):
    text = APP.replace(old, new)
    assert build(tomllib.loads(text)).pipelines
    assert problems(text) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[app]", "[application]"),
        ("#app", "partitons = 8"),
        ("#app", 'partitions = "8"'),
        ("#app", 'kafka = { user = "me" }'),
        ("#app", 'notify = { every = "1m" }'),
        ("#app", 'notify = { url = "http://127.0.0.1:1", text_only = "${UNSET:-true}" }'),
        ('topic = "orders"', ""),
        ('key = "id"', ""),
        ('"30d"', '"30 days"'),
        ("#pipeline", 'on_failure = "skip"'),
        ("#pipeline", 'source = { type = "crom", schedule = "@daily" }'),
        ("#pipeline", 'source = { type = "cron" }'),
        ("[[pipelines.orders.steps]]", "[pipelines.orders.steps]"),
        ('type = "http_put"', ""),
        ("url =", "uri ="),
        ("#step", 'table = "orders"'),
        ("#step", 'tags = "a"'),
    ],
)
def test_a_mistake_that_the_reader_refuses_is_invalid(old, new):
    text = APP.replace(old, new)
    with pytest.raises(ConfigError):
        build(tomllib.loads(text))
    assert problems(text)


def test_another_packages_step_type_passes_and_its_common_options_are_checked():
    text = APP.replace("http_put", "slack")
    assert problems(text + 'channel = "ops"') == []
    assert problems(text + 'attempts = "many"')
