"""Feeds: what an item is known by, and when it is sent."""

import asyncio
import time

import pytest
from aiohttp import web

from semel.core.errors import Invalid
from semel.sources import Rss
from semel.sources.items import items_of
from tests.sources.rig import Rig, warnings
from tests.support.feeds import conditional, rss
from tests.support.waiting import async_until


def read(document):
    return items_of(document, "application/xml", "http://127.0.0.1/news/feed")


@pytest.fixture
def site(receiver):
    """Serves `site.document`, with an ETag."""

    async def respond(request):
        return conditional(request, receiver.document) if isinstance(receiver.document, bytes) else receiver.document()

    async def polled(times=3):
        enough = len(receiver.requests) + times + 1
        await async_until(lambda: len(receiver.requests) >= enough)

    receiver.respond, receiver.polled, receiver.document = respond, polled, rss()
    return receiver


def following(site, **options):
    return Rig(Rss(site.url, every="20ms"), **options)


@pytest.mark.parametrize(
    "items",
    [
        [{"guid": hour, "pubDate": f"Fri, 01 Jan 2027 {hour}:00:00 GMT"} for hour in ("08", "11", "07")],
        [{"guid": "a", "pubDate": "Fri, 01 Jan 2027 08:00:00 GMT"}, {"guid": "b"}, {"guid": "c", "pubDate": "soon"}],
        [{"link": "http://127.0.0.1/a", "title": "No guid and no date"}],
        [{"title": "Neither"}, {"title": "Neither", "description": "guid nor link"}],
    ],
)
async def test_each_item_has_one_id_whatever_its_date(items, site):
    site.document = lambda: web.Response(body=rss(*items) + b" " * len(site.requests))
    rig = following(site)
    async with rig.serving():
        await site.polled()
    assert len(rig.records) >= 3 * len(items)
    assert len(set(rig.all("id"))) == len(items)


def test_a_repeated_guid_changes_no_other_items_id():
    polls = [rss("a", "b", "c"), rss("a", {"guid": "b", "title": "Another"}, "b", "c"), rss("a", "b", "c")]
    assert [{item["id"] for item in read(poll)} for poll in polls] == [{"a", "b", "c"}] * 3


def test_an_item_is_plain_json():
    fields = {"guid": "7", "title": "Fish & <b>chips</b>", "link": "../7", "pubDate": "Fri, 01 Jan 2027 08:00:00 +0100"}
    [item], [bare] = read(rss(fields)), read(rss("8"))
    assert (item["id"], item["title"], item["link"]) == ("7", "Fish & chips", "http://127.0.0.1/7")
    assert (item["published"], bare["link"], bare["published"]) == ("2027-01-01T07:00:00Z", None, None)


def test_nothing_that_a_feed_refers_to_is_read(receiver, tmp_path):
    (file := tmp_path / "feed.xml").write_bytes(rss("from-the-disk"))
    head = f'<!DOCTYPE rss SYSTEM "{receiver.url}/dtd" [<!ENTITY x SYSTEM "{file.as_uri()}">]><rss'.encode()
    items = read(rss("a@").replace(b"<rss", head).replace(b"@</title>", b"&x;</title>"))
    assert len(items) == 1 and "disk" not in str(items)
    for document in str(file), receiver.url:
        with pytest.raises(Invalid, match="neither RSS nor Atom"):
            read(document.encode())
    assert not receiver.requests


def test_entities_that_would_fill_the_memory_are_refused():
    head = b'\n<!DOCTYPE rss [\n<!ENTITY x "' + b"x" * 10_000 + b'">\n]>\n<rss'
    with pytest.raises(Invalid, match="entities"):
        read(rss("@").replace(b"<rss", head).replace(b"@", b"&x;" * 10_000))


async def test_an_unchanged_feed_is_not_fetched_or_sent_again(site):
    site.document, rig = rss("b", "a"), following(site)
    async with rig.serving():
        await site.polled()
    assert rig.all("id") == ["a", "b"]
    assert all("If-None-Match" in request.headers for request in site.requests[1:])


async def test_latest_sends_no_backlog_even_after_a_restart_but_sends_what_came_meanwhile(site):
    rig = following(site, start="latest")
    site.document = rss("old", "older")[:-40]  # half of a feed must not be taken for its backlog
    async with rig.serving():
        await site.polled()
        site.document = rss("old", "older")
        await site.polled()
    await rig.expire()
    site.document = rss("new", "old", "older")
    async with rig.serving():
        await site.polled()
    assert rig.all("id") == ["new"]


async def test_a_start_time_sends_the_items_dated_from_then_on(site):
    site.document = rss("undated", *({"guid": day, "pubDate": f"{day} Jan 2027 08:00 GMT"} for day in ("01", "03")))
    rig = following(site, start="2027-01-02T00:00:00Z")
    async with rig.serving():
        await site.polled()
    assert rig.all("id") == ["03"]


async def test_a_downtime_longer_than_remember_sends_no_item_again(site):
    site.document, rig = rss("a"), following(site, remember="1h")
    async with rig.serving():
        await site.polled()
    site.document = rss("b", "a")
    for _ in range(2):
        async with rig.serving(skew=7200):
            await site.polled()
    assert rig.all("id") == ["a", "b", "b"]


async def test_items_stay_remembered_between_polls_that_are_further_apart_than_remember(site):
    site.document, rig = rss("a"), Rig(Rss(site.url, every="1h"), remember="1s", now=lambda: now)
    now = time.time()
    async with rig.serving():
        for count in 1, 2, 3:
            await async_until(lambda count=count: len(rig.records) == count)
            now += 0.5
    assert len(site.requests) == 1


async def test_a_hung_poll_times_out_and_later_ones_run(receiver, caplog):
    async def respond(request):
        if len(receiver.requests) == 2:
            await asyncio.Future()
        return web.Response(body=rss(str(len(receiver.requests))))

    receiver.respond, rig = respond, Rig(Rss(receiver.url, every="20ms", timeout="1s"))
    async with rig.serving():
        await async_until(lambda: len(rig.records) >= 3)
    assert "2" not in rig.all("id")
    assert "within the timeout of 1s" in warnings(caplog)[0]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda: web.Response(status=500), "answered 500"),
        (lambda: web.Response(text="<html>Log in</html>"), "neither RSS nor Atom"),
        (lambda: web.Response(body=b" " * (9 << 20)), "limit of 8 MiB"),
        (lambda: web.Response(status=302, headers={"Location": "/"}), "more than 5 times"),
    ],
)
async def test_a_feed_in_trouble_is_named_once_and_without_its_token(reply, cause, site, caplog):
    site.document, rig = reply, Rig(Rss(f"{site.url}/?token=hidden", every="20ms"))
    async with rig.serving():
        await site.polled(2)
        await async_until(lambda: warnings(caplog))
        site.document = rss("a")
        await async_until(lambda: rig.records)
    [said] = warnings(caplog)
    assert cause in said and "hidden" not in said + str(rig.records)


async def test_a_redirect_to_another_server_is_not_followed(site, caplog):
    with type(site)() as other:
        site.document = lambda: web.Response(status=301, headers={"Location": other.url})
        async with following(site).serving():
            await site.polled(1)
        assert not other.requests
    assert "make it the url" in warnings(caplog)[0]


async def test_an_item_that_kafka_missed_is_sent_though_the_server_then_says_304(site):
    site.document, rig = rss("a"), following(site)
    async with rig.serving():
        await site.polled()
        rig.log.away, site.document = True, rss("b", "a")
        await site.polled()
        rig.log.away = False
        await async_until(lambda: "b" in rig.all("id"))
