import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from semel.operations.key_lists import read_keys
from semel.operations.selection import written
from semel.pipeline.pipeline import Pipeline
from tests.operations.test_selection import parts


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("lists") / "keys"

    def read(data, key="id", **options):
        path.write_bytes(data)
        return list(read_keys(path, Pipeline("orders", topic="orders", key=key, remember="1d"), **options))

    return read


@settings(derandomize=True, database=None, deadline=None)
@given(key=st.lists(parts, min_size=1, max_size=3).map(tuple))
def test_a_printed_key_reads_back_verbatim(read, key):
    assert read(written(key).encode(), verbatim=True) == [key]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_keys_works_as_saved(read, encoding):
    text = 'é \r\n\r\n["a","b"]\r\n{"key":["c"],"status":"failed"}'
    assert read(text.encode(encoding)) == [("é",), ("a", "b"), ("c",)]


def test_ordinary_ids_raise_no_doubt(read):
    ids = ["007", "-3", "auth0|123", "12e34", "1.10", "1.2.3", "O'Neil", 'a"b', "a b", "#12", "[draft]", "{a-b}"]
    assert read("\n".join(ids).encode()) == [(id,) for id in ids]


def test_a_key_from_a_function_is_taken_as_listed(read):
    assert read(b'key,sent\n"A",yes\n', key=lambda event: event.value["id"]) == [("A",)]
