import random

from semel.testing.store import MemoryStore


def test_a_scan_gives_its_range_in_order_through_any_writes():
    store, truth, chance = MemoryStore(), {}, random.Random(1)
    for _ in range(500):
        key, start, stop = (bytes([chance.randrange(30)]) for _ in range(3))
        truth[key] = chance.choice([None, b"", b"x"])
        store.write([(key, truth[key])])
        expected = sorted(pair for pair in truth.items() if pair[1] is not None and start <= pair[0] < stop)
        assert store.scan(start, stop, 5) == expected[:5]
    store.wipe()
    assert store.scan(b"", b"\xff", 5) == []


def test_a_scan_does_not_look_at_every_key():
    compared = []

    class Key(bytes):
        def __lt__(self, other):
            compared.append(self)
            return bytes(self) < bytes(other)

    store = MemoryStore()
    store.write((Key(number.to_bytes(2)), b"") for number in range(2000))
    compared.clear()
    assert len(store.scan(b"", b"\xff", 3)) == 3
    assert len(compared) < 50
