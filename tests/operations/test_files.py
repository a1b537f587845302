import gzip
import io
import json
import os
import threading
from pathlib import Path

import pytest

from semel.core.errors import ConfigError, SemelError
from semel.operations.files import read_entries
from semel.operations.text_files import size_of

TABLE = 'id,name,note\n007,Zoë,"a, b"\n2,Bob,\n'
ROWS = [{"id": "007", "name": "Zoë", "note": "a, b"}, {"id": "2", "name": "Bob", "note": None}]


def read_events(path, **options):
    return (entry.value for entry in read_entries(path, **options))


@pytest.fixture
def read(tmp_path):
    def read(content, name="events", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_events(tmp_path / name, **options))

    return read


@pytest.mark.parametrize("name", ["events.CSV", "events"])
@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        TABLE.rstrip(),
        TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
        TABLE.replace("\n", "\r"),
        TABLE.encode("utf-16"),
        TABLE.encode("utf-16-be"),
        "id;name;note\n007;Zoë;a, b\n2;Bob;\n",
        "id\tname\tnote\n007\tZoë\ta, b\n2\tBob\t\n",
        "sep=;\nid;name;note\n007;Zoë;a, b\n2;Bob;\n",
        "\n" + TABLE.replace("\n", "\n\n,,\n"),
        TABLE.replace("\n", ",,\n"),
        TABLE.replace("id,name,note", " id , name,note "),
        'id, name, note\n007, Zoë, "a, b"\n2, Bob, \n',
        "Orders of March\n" + TABLE,
        "Orders,,\nExported,2026-01-02,\n,,\n" + TABLE,
        TABLE.replace("2,Bob", "\ufeffid,name,note\n2,Bob"),
    ],
)
def test_table_reads_the_same_however_it_was_saved(read, content, name):
    assert list(map(json.loads, read(content, name))) == ROWS


def test_cell_may_be_long_or_have_line_breaks(read):
    note = 'a"\r\n' + "x" * 200_000
    assert json.loads(read('id,note\n1,"a""\r\n' + "x" * 200_000 + '"\n')[0]) == {"id": "1", "note": note}


def test_one_column_is_a_table(read):
    assert read('id\na\n"b,c"\n', "events.csv") == [b'{"id":"a"}', b'{"id":"b,c"}']


@pytest.mark.parametrize("name", ["events.json", "events.jsonl", "events"])
@pytest.mark.parametrize(
    "template",
    ["A\nB", "\ufeffA\r\n\r\nB\r\n", "A B", "[\n A,\n B\n]\n", "A\n{\n}\nB", "{\n}\nA\nB", "A\n\ufeffB\n"],
)
def test_json_keeps_every_digit_in_any_layout(read, template, name):
    events = ['{"id":18446744073709551617,"n":0.10000000000000000001}', '{"t":"a \u2028 ]","n":1.50}']
    found = read(template.replace("A", events[0]).replace("B", events[1]), name)
    assert [event.decode() for event in found if event != b"{}"] == events


def test_json_loses_only_its_layout(read):
    assert read('[{ "a" : [ 1E+2, -0 ],\n"a" : " \\u00e9\\/ " }]') == [b'{"a":[1E+2,-0],"a":" \\u00e9\\/ "}']
    assert read('[{"a":"\\ud83d",\n"a":1}]') == [b'{"a":"\\ud83d","a":1}']


def test_list_on_one_line_is_one_event_only_in_json_lines(read):
    assert read('[{"a": 1}, 2]\n', "events.json") == [b'{"a":1}', b"2"]
    assert read('[{"a": 1}, 2]\n', "events.jsonl") == [b'[{"a": 1}, 2]']


@pytest.mark.parametrize(("content", "name"), [("", "e.csv"), ("a,b\n", "e.csv"), ("[ ]", "e.json"), ("\n", "e")])
def test_file_may_hold_no_events(read, content, name):
    assert read(content, name) == []


def test_text_gives_each_line_as_it_is(read):
    assert read(" a \r\n \n{b\n", format="text") == [b" a ", b"{b"]


@pytest.mark.parametrize(
    ("content", "name", "line", "cause"),
    [
        ('{"a":1}\n\n{"a":\n{"a":3}\n', "e.jsonl", 3, "not JSON"),
        ('{"a":1}\n{"a":NaN}\n', "e.jsonl", 2, "NaN"),
        ('[\n{"a":1}\n{"a":2}]', "e.json", 3, "Expecting ','"),
        ('[\n{"a":1},\n]', "e.json", 3, "not JSON"),
        ('[\n{"a":1},\n{"a":"\\ud83d"}]', "e.json", 3, "surrogate"),
        ('[\n{"a":1}', "e.json", 2, "not JSON"),
        ("2026-01-02\n", "e.json", 1, "not JSON"),
        pytest.param("[" * 100_000, "e.json", 1, "too deeply", id="deep"),
        (TABLE.encode("cp1252"), "e.csv", 2, "--encoding"),
        ('a,b\nx,y\nx,"y\nx,y\n', "e.csv", 3, "Close its quote"),
        ('"a,b\nx,y\n', "e.csv", 1, "Close its quote"),
        ("a,b\nx,y\nx,y,z\n", "e.csv", 3, "cell 3 has a value"),
        ("a,b\nx,y\n\nx,y,z\nx,y,z\n", "e.csv", 4, "cell 3 has a value"),
        ("a,b,c\nx,y,z\nx,y", "e.csv", 3, "2 of the header's 3"),
        ("id,name,n\ne1,Ann,2\nTotal,,2\n", "e.csv", 3, "a total"),
        ("id,\na,\nb,c\nd,e\n", "e.csv", 3, "Remove the title"),
        ("a,b\nx,\0\n", "e.csv", 2, "NUL"),
        ("a,a\nx,y\n", "e.csv", 1, 'named "a"'),
        ("a,b;c\n1,2;3\n", "e.csv", 1, "--delimiter"),
        ("1,Ann\n2,Bob\n", "e.csv", 1, "not a header"),
        ("price\n1,5\n2,5\n", "e.csv", 2, "header"),
        ("name\nLee, Ann\nRay, Bob\n", "e.csv", 2, "in quotes"),
        ("Orders of March\n\nid\na\n", "e.csv", 3, "Remove the title"),
        ("a\nb\n", "e", 1, "--format"),
        pytest.param(gzip.compress(b"{}"), "e.gz", 1, "compressed", id="gzip"),
    ],
)
def test_broken_or_ambiguous_file_names_its_line_and_cause(read, content, name, line, cause):
    with pytest.raises(SemelError, match=f"{name}, line {line}: .*{cause}"):
        read(content, name)


def test_options_settle_what_is_ambiguous(read):
    assert list(map(json.loads, read(TABLE.encode("cp1252"), encoding="cp1252"))) == ROWS
    assert read("a,b;c\n1,2;3\n", delimiter=";") == [b'{"a,b":"1,2","c":"3"}']
    assert read("price\n1,5\n", delimiter=";") == [b'{"price":"1,5"}']


@pytest.mark.parametrize("options", [{"format": "xml"}, {"encoding": "nope"}, {"delimiter": ";;"}])
def test_wrong_option_is_a_usage_error(read, options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        read(TABLE, **options)


def test_missing_file_is_named(tmp_path):
    with pytest.raises(SemelError, match=r"gone\.csv: No such file"):
        list(read_events(tmp_path / "gone.csv"))


def test_standard_input_can_be_read_twice(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"{}\n{}\n")))
    assert size_of(Path("-")) == 6
    assert list(read_events(Path("-"))) == list(read_events(Path("-"))) == [b"{}", b"{}"]


def test_named_pipe_can_be_read_twice(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[b"{}\n"], daemon=True).start()
    assert list(read_events(pipe)) == list(read_events(pipe)) == [b"{}"]


@pytest.mark.parametrize("content", ['{"id":"e1"}\n' * 20_000, "a,b\n" + "x,y\n" * 60_000], ids=["jsonl", "csv"])
def test_large_file_is_streamed_and_reports_progress(tmp_path, content):
    (path := tmp_path / "events").write_text(content)
    positions = []
    events = read_events(path, on_progress=positions.append)
    next(events)
    assert positions[-1] < len(content) / 2
    list(events)
    assert positions[-1] == size_of(path) == len(content)
