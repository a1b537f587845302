"""Bytes with no framing may start with a zero, and then each record names another schema that nobody has."""

import semel
from semel.engine.decode.decoder import Decoder
from semel.engine.outages import Fetching
from semel.engine.schedule.reader import _Fetch
from semel.formats.registry import fetcher
from semel.formats.registry.registry import Registry, Reply
from semel.log import Record


class Empty:
    name = "the registry"

    def request(self, method, path, body=None):
        return Reply(404, {"error_code": 40403})


class Machine:
    """The fetcher's clock, and threads that end at once."""

    now = 0.0

    def monotonic(self):
        return self.now

    def Thread(self, target, args, **_):
        self.start = lambda: target(*args)
        return self


def test_records_wait_out_a_registrys_lag_together(monkeypatch):
    pipeline = semel.Pipeline("p", topic="t", key="id", remember="1d", format="registry", registry=Registry(Empty()))
    monkeypatch.setattr(fetcher, "time", machine := Machine())
    monkeypatch.setattr(fetcher, "threading", machine)
    records = [Record(number, 0, None, number.to_bytes(5), []) for number in range(200)]
    fetch = _Fetch(iter([(records[:100], 100), (records[100:], 200)]))
    decoder, refused = Decoder(pipeline, 1000, blocks=False), []
    while fetch.more():
        try:
            fetch.take(25, lambda some: refused.extend(decoder.events(some)[1]))
        except Fetching as fetching:
            machine.now += fetching.wait
    assert [refusal.record for refusal in refused] == records
    assert machine.now < 4 * len(records) / 25  # simulated seconds: the lag is 3
