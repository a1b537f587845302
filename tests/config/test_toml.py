import codecs
import sys

import pytest

from semel import ConfigError
from semel.config import load
from semel.core.secrets import scrub

GOOD = """\
[app]
name = "shop"
broker = "127.0.0.1:9092"

[pipelines.orders]
topic = "orders"
key = "id"
remember = "30d"

[[pipelines.orders.steps]]
name = "tell"
type = "emit"
topic = "told"
when = "city == 'Köln'"
"""


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def loaded(content, path="app.toml"):
    with open(path, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return load(path)


def stage_of(app):
    [stage] = app.pipelines["orders"].stages
    return stage


def with_app(line):
    return GOOD.replace("[app]\n", f"[app]\n{line}\n")


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (b"", "utf-16-le"),
    ],
)
def test_a_file_is_read_as_it_was_saved(mark, encoding, end):
    app = loaded(mark + GOOD.replace("\n", end).encode(encoding))
    assert app.pipelines["orders"].remember == 30 * 86400
    assert (stage_of(app).when.text, stage_of(app).step.topics) == ("city == 'Köln'", ("told",))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[app]", "[ap]", 'there is no table "ap". Did you mean "app"?'),
        ("[pipelines.orders]", "[pipeline.orders]", 'Did you mean "pipelines"?'),
        ("[app]\n", "", "name is outside any table"),
        ("[app]", "[[app]]", "Write [app], with single brackets"),
        ("[pipelines.orders]", "[pipelines]", "Write [pipelines.NAME]"),
        ("[[pipelines.orders.steps]]", "[pipelines.orders.steps]", "with double brackets"),
        ("[[pipelines.orders.steps]]", "[[pipelines.orders.step]]", 'Did you mean "steps"?'),
        ("[[pipelines.orders.steps]]", "[[steps]]", "Write each under [[pipelines.NAME.steps]]"),
        ("broker", "brokers", '[app]: there is no option "brokers". Did you mean "broker"?'),
        ("[app]", "[app]\npartitons = 2", '[app]: there is no option "partitons". Did you mean "partitions"?'),
        ("[app]", '[app]\npartitions = "2"', "[app]: partitions: it should be a valid integer"),
        ("remember", "remeber", 'pipeline "orders": there is no option "remeber". Did you mean "remember"?'),
        ('remember = "30d"', "", 'pipeline "orders": remember is missing'),
        ('"30d"', '"30 days"', 'pipeline "orders": remember: "30 days" is not a length of time'),
        ('"30d"', "30d", "line 8, column 14"),
        ('"30d"', "\u201c30d\u201d", "Put text in straight quotes"),
        ("[app]", '[app]\ndata_dir = "C:\\semel"', "Put a Windows path in single quotes"),
        ("key = ", "key =\xa0", "line 7, column 6: Invalid value. The line holds a no-break space"),
        ('"emit"', '"emitt"', 'step "tell": there is no step type "emitt". Did you mean "emit"?'),
        ('type = "emit"', "", 'step "tell": type is missing'),
        ('name = "tell"', "", "step 1: name is missing"),
        ('topic = "told"', "", 'step "tell": topic is missing'),
        ("when =", "wehn =", 'step "tell": there is no option "wehn". Did you mean "when"?'),
        ('"told"', '"${SEMEL_UNSET}"', "topic: the environment variable SEMEL_UNSET is not set"),
        ('"told"', '"${file:nowhere}"', "topic: ${file:nowhere}: it cannot be read"),
        ('"told"', '"${no good}"', 'For "${" itself, write "$${"'),
        ("city ==", "result('tell') ==", "when: result('tell') is read in the first step"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_its_fix(old, new, message):
    with pytest.raises(ConfigError) as caught:
        loaded(GOOD.replace(old, new))
    assert str(caught.value).startswith("app.toml: ")
    assert message in str(caught.value)


def test_a_result_must_be_an_earlier_steps():
    second = '[[pipelines.orders.steps]]\nname = "again"\ntype = "emit"\ntopic = "t"\nbody = "result(\'%s\')"\n'
    assert len(loaded(GOOD + second % "tell").pipelines["orders"].stages) == 2
    with pytest.raises(ConfigError, match=r'body: there is no earlier step "tel"\. Did you mean "tell"'):
        loaded(GOOD + second % "tel")


def test_a_file_in_another_encoding_is_refused_with_the_line():
    with pytest.raises(ConfigError, match="line 14 is neither UTF-8 nor UTF-16"):
        loaded(GOOD.encode("cp1252"))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("${SET}", "007"),
        ("a-${SET}-${SET}", "a-007-007"),
        ("${SET:-other}", "007"),
        ("${SEMEL_UNSET:-host:9092}", "host:9092"),
        ("${EMPTY:-other}", "other"),
        ("a${SEMEL_UNSET:-}", "a"),
        ("$${SET} $5", "${SET} $5"),
        ("${NESTED}", "${SET}"),
    ],
)
def test_variables_are_filled_in_once_and_text_stays_text(monkeypatch, written, meant):
    for name, value in {"SET": "007", "EMPTY": "", "NESTED": "${SET}"}.items():
        monkeypatch.setenv(name, value)
    assert loaded(with_app(f'instance = "{written}"')).settings.instance == meant


def test_a_lone_variable_fills_a_number_or_a_boolean(monkeypatch):
    monkeypatch.setenv("N", "3")
    text = with_app('partitions = "${N}"\ncreate_topics = "${SEMEL_UNSET:-False}"')
    app = loaded(text.replace('"30d"', '"${N}"') + 'concurrency = "${N}"\ntimeout = "${N}m"')
    assert (app.settings.partitions, app.settings.create_topics, app.pipelines["orders"].remember) == (3, False, 3)
    assert (stage_of(app).concurrency, stage_of(app).timeout) == (3, 180)


def test_what_comes_from_a_file_or_a_variable_named_as_a_secret_is_masked(tmp_path, monkeypatch):
    (tmp_path / "token").write_bytes(codecs.BOM_UTF8 + b"from-a-file\r\n")
    monkeypatch.setenv("CRM_TOKEN", "from-a-variable")
    monkeypatch.setenv("REGION", "in-the-open")
    instance = loaded(with_app('instance = "${file:token} ${CRM_TOKEN} ${REGION}"')).settings.instance
    assert instance == "from-a-file from-a-variable in-the-open"
    assert scrub(instance) == "*** *** in-the-open"


def test_another_packages_step_beside_the_file_is_found_by_its_entry_point(tmp_path, name):
    info = tmp_path / "apps" / f"{name}-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[semel.steps]\nbeep = {name}:Beep\n")
    (info.parent / f"{name}.py").write_text(
        "from semel.steps import Step\n"
        "class Beep(Step):\n"
        "    kind = 'idempotent'\n"
        "    def __init__(self, *, pitch: int): self.pitch = pitch\n"
        "    async def run(self, event): ...\n"
    )
    text = GOOD.replace('"emit"', '"beep"').replace('topic = "told"', 'pitch = "${SEMEL_UNSET:-440}"')
    assert stage_of(loaded(text, "apps/app.toml")).step.pitch == 440
    with pytest.raises(ConfigError, match='Did you mean "pitch"'):
        loaded(text.replace("pitch", "pich"), "apps/app.toml")


def test_a_modules_app_is_found_in_the_working_directory(tmp_path, name):
    (tmp_path / f"{name}.py").write_text("import semel\nshop = semel.App('shop', broker='127.0.0.1:9092')\n")
    assert load(f"{name}:shop").settings.name == "shop"
    for target, message in {
        f"{name}:app": f'Did you mean "{name}:shop"',
        f"{name}.py:shop": "name the module, not its file",
        "semel_nowhere:app": 'no module "semel_nowhere"',
        "semel.toml": "semel.toml: there is no such file",
    }.items():
        with pytest.raises(ConfigError, match=message):
            load(target)
