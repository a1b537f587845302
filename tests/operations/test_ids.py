import pytest

import semel
from semel.operations.files import read_entries
from semel.operations.ids import IdCheck


@pytest.fixture
def read(tmp_path):
    def read(rows, key="id", **options):
        app = semel.App("shop", broker="embedded", data_dir=tmp_path)
        pipeline = app.pipeline("orders", topic="orders", key=key, remember="1d", **options)
        (tmp_path / "orders.csv").write_text("id;total\n7;1\n\n" + rows)
        return list(read_entries(tmp_path / "orders.csv", check_row=IdCheck(app.settings, pipeline)))

    return read


@pytest.mark.parametrize("id", ["1001.0", "1.23E+11", "1,23E+11", "1e+16"])
def test_an_id_that_was_saved_as_a_float_is_refused_with_its_line_and_the_fix(read, id):
    with pytest.raises(semel.SemelError) as raised:
        read(f"{id};5\n")
    assert f'line 4: "id" is {id}' in str(raised.value) and "as text" in str(raised.value)


def test_lost_digits_are_refused_in_any_part_of_a_key(read):
    with pytest.raises(semel.SemelError, match="lost its digits"):
        read("1.23E+11;5\n", key=["id", "total"])


def test_one_part_of_a_key_that_ends_in_point_zero_is_warned_of_once(read, caplog):
    assert len(read("8;5.0\n9;6.0\n", key=["id", "total"])) == 3
    [warning] = caplog.messages
    assert warning.startswith('Line 4: "total" is 5.0')


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ("8;5.0\n9;1.5E+11\n1.10;1\n12e34;1\n", {}),
        ("8.0;1\n", {"key": "to_number(id)"}),
        ("8;1.5E+11\n", {"when": "to_number(total) > `1`"}),
    ],
)
def test_floats_that_change_no_key_pass_in_silence(read, caplog, rows, options):
    assert len(read(rows, **options)) == 1 + rows.count("\n")
    assert not caplog.messages
