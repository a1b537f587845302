"""What a receiver's refusals leave in the ledger, for each kind of HTTP step."""

from collections import Counter
from itertools import chain

import pytest
from aiohttp import web

from semel.ledger.formats import OUTAGES
from semel.ledger.outages import read_outages
from tests.support.receiver import Receiver

KINDS = "put", "keyed", "unsafe"


@pytest.mark.long
def test_each_refusal_shows_for_as_long_as_it_lasts(rig):
    effects = Counter()

    def answer(status, **headers):
        async def respond(request):
            effects[request.path] += status == 200
            return web.Response(status=status, headers={name.replace("_", "-"): text for name, text in headers.items()})

        receiver.respond = respond

    def outages(kind):
        stored = {
            each.partition: each.value for each in rig.kafka.read(rig.changelog(kind, "open")) if each.key == OUTAGES
        }
        return sorted(chain(*(read_outages(data)[1] for data in stored.values() if data)), key=lambda it: it.next_try)

    def since_when_all_show(cause):
        rig.until(lambda: all((found := outages(kind)) and cause(found[-1]) for kind in KINDS), "the cause to show")
        return [min(each.since for each in outages(kind)) for kind in KINDS]

    with Receiver() as receiver:
        answer(429)
        for kind in KINDS:
            rig.pipeline(kind, getattr(rig, kind)(kind, url=f"{receiver.url}/{kind}/{{id}}"), partitions=3)
            rig.send_ids(kind, range(60))
        worker = rig.start()
        since = since_when_all_show(lambda it: "answered 429" in it.error and not it.until)
        answer(429, Retry_After="2")
        assert since_when_all_show(lambda it: "answered 429" in it.error and it.until) == since
        answer(503, Retry_After="1")
        assert since_when_all_show(lambda it: "answered 503" in it.error) == since
        rig.stop(worker)
        receiver.stop()
        rig.start(disk="b")
        assert since_when_all_show(lambda it: "connect" in it.error.lower()) == since
        answer(200)
        receiver.start()
        rig.until_audited("completed", **dict.fromkeys(KINDS, 60))
        rig.until(lambda: not any(map(outages, KINDS)), "the records to go")
        assert effects == {f"/{kind}/{id}": 1 for kind in KINDS for id in range(60)}

        answer(503)  # which a proxy also says of a request that it has passed on
        for kind in KINDS:
            rig.send_ids(kind, range(60, 120))
        rig.until_audited("in_doubt", unsafe=60)
        rig.until_audited("retrying", keyed=60)
        rig.until(lambda: outages("put"))
        assert outages("keyed") == outages("unsafe") == []  # their events have the error
