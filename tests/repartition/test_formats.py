"""What a repartition stores, byte for byte."""

import pytest

from semel.core.errors import ConfigError
from semel.core.manifest import Manifest, check_change
from semel.engine import strays, unwrap, wrap
from semel.ledger.formats import Progress
from semel.log import Record, TopicPartition


def test_a_manifest_has_a_later_format_from_its_mark_on():
    plain = Manifest(["k"], [], None, None, 8, 1)
    marked = Manifest(["k"], [], None, None, 8, 1, unfinished="semel repartition orders --partitions 4")
    assert marked.encode().endswith(
        b'"format":2,"repartitions":0,"unfinished":"semel repartition orders --partitions 4"}'
    )
    with pytest.raises(ConfigError, match="run `semel repartition orders --partitions 4`"):
        check_change("orders", Manifest.decode(marked.encode()), plain)
    moved = Manifest(["k"], [], None, None, 8, 1, repartitions=1).encode()
    assert moved.endswith(b'"format":2,"repartitions":1,"unfinished":null}')
    assert Manifest.decode(moved) == plain
    with pytest.raises(ConfigError, match="Upgrade semel"):
        check_change("orders", Manifest.decode(moved.replace(b'"format":2', b'"format":3')), plain)


def test_progress_has_its_further_fields_only_after_a_repartition():
    assert Progress().encode().endswith(b'"adopting":[]}')
    moved = Progress(repartitions=1, rebuilt=2, unjudged={"t/0": 3}, partitioner="crc32", grown_at={"t/0": 4})
    ending = b'"repartitions":1,"rebuilt":2,"unjudged":{"t/0":3},"partitioner":"crc32","grown_at":{"t/0":4}}'
    assert moved.encode().endswith(ending) and Progress.decode(moved.encode()) == moved


@pytest.mark.parametrize("key", [None, b"", b"k"])
def test_a_lane_record_counts_the_repartitions_beside_the_flag_for_a_key(key):
    place, event = TopicPartition("t", 0), Record(5, 6, key, b"{}", [])
    [record] = [Record(0, 0, *each) for each in wrap(place, [event], 3)]
    assert record.key[20] == 6 + (key is not None)
    assert list(unwrap([record])) == [(place, [event])]
    assert (strays([record], 3), strays([record], 4)) == ([], [record])
