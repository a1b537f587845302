"""Replies to steps, feeds and `notify` that are long, packed or moved, or that refuse a key."""

import gzip
import tracemalloc
import zlib
from functools import cache

import cramjam
import pytest
from aiohttp import web

from semel import ConfigError, Reject, Unavailable
from semel.core.notices import Digest
from semel.core.notify import Notify
from semel.notify import courier
from semel.sources import Rss
from semel_processors import Email, HttpPost, HttpPut
from tests.sources.rig import Rig, warnings
from tests.steps.calling import answer, call, ending
from tests.support.feeds import rss
from tests.support.waiting import async_until

LONG = {
    "9 kB": {"Content-Security-Policy": "x" * 9000},
    "100 kB": {"Link": "x" * 100_000},
    "300 cookies": [("Set-Cookie", f"c{n}=1") for n in range(300)],
}
PACKERS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": lambda data: bytes(cramjam.brotli.compress(data, level=2)),
    "zstd": lambda data: bytes(cramjam.zstd.compress(data)),
}
#: On a port of this machine's own, though nothing is to go there.
MOVED = "https://me:hush-1@127.0.0.1:1/v2/hush2Hx81kQpZ0aa7Tm/list;session=hush-3?signature=hush-4#hush-5"
SHOWN = "https://127.0.0.1:1/v2/***/***?***"


@cache
def bomb(encoding):
    return PACKERS[encoding](bytes(64 << 20))


async def polled(source, caplog):
    """The ids of a feed's items, and the warnings."""
    rig = Rig(source)
    async with rig.serving():
        await async_until(lambda: rig.records or warnings(caplog))
    return rig.all("id"), warnings(caplog)


async def notify(url):
    digest = Digest("shop")
    digest.add("0", {"pipeline": "p", "key": ["1"], "outcome": "held", "step": "act"})
    await courier.post(Notify.of(url), digest)


def oauth(receiver):
    auth = {"type": "oauth2", "token_url": f"{receiver.url}/grant", "client_id": "id", "client_secret": "hush-0"}
    return HttpPost(receiver.url, auth=auth)


@pytest.mark.parametrize("headers", LONG.values(), ids=LONG)
class TestLongHeaders:
    async def test_a_feed_is_read(self, receiver, headers, caplog):
        answer(receiver, body=rss("a"), headers=headers)
        assert await polled(Rss(receiver.url), caplog) == (["a"], [])

    async def test_a_token_is_taken_and_an_unsafe_post_is_done(self, receiver, headers):
        answer(receiver, body=b'{"access_token": "hush-t"}', headers=headers)
        assert await ending(call(oauth(receiver))) == "done"

    async def test_a_notice_is_delivered(self, receiver, headers):
        answer(receiver, headers=headers)
        await notify(receiver.url)
        assert len(receiver.requests) == 1


async def test_a_feed_that_refuses_semels_user_agent_is_read_with_headers(receiver, caplog):
    async def respond(request):
        welcome = request.headers.getall("User-Agent") == ["Reader"] and request.headers["X-Api-Key"] == "hush-key"
        return web.Response(body=rss("a")) if welcome else web.Response(status=403)

    receiver.respond = respond
    _, [said] = await polled(Rss(receiver.url), caplog)
    assert "403" in said and "headers" in said
    caplog.clear()
    source = Rss(receiver.url, headers={"USER-AGENT": "Reader", "X-Api-Key": "hush-key"})
    assert await polled(source, caplog) == (["a"], [])


@pytest.mark.parametrize(
    ("url", "headers", "cause"),
    [
        ("http://127.0.0.1/", {"X-Key": "hush\r\nX: 1"}, "one line"),
        ("http://127.0.0.1/", {"X Key": "hush"}, "a name"),
        ("http://127.0.0.1/", {"If-None-Match": "hush"}, "set already"),
        ("http://me:pw@127.0.0.1/", {"Authorization": "hush-a"}, "user name already"),
        (["http://127.0.0.1:1/", "http://127.0.0.1:2/"], {"Cookie": "hush-c"}, "every server"),
    ],
)
def test_a_feeds_wrong_header_is_named_without_its_value(url, headers, cause):
    with pytest.raises(ConfigError, match=cause) as raised:
        Rss(url, headers=headers)
    assert "hush" not in str(raised.value)


@pytest.mark.parametrize("encoding", PACKERS)
async def test_a_packed_feed_is_read_and_unpacking_stops_at_the_limit(receiver, encoding, caplog):
    answer(receiver, body=PACKERS[encoding](rss("a")), headers={"Content-Encoding": encoding})
    assert await polled(Rss(receiver.url), caplog) == (["a"], [])
    answer(receiver, body=bomb(encoding), headers={"Content-Encoding": encoding})
    tracemalloc.start()
    try:
        _, [said] = await polled(Rss(receiver.url), caplog)
        assert "limit of 8 MiB" in said and tracemalloc.get_traced_memory()[1] < 24 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("encoding", ["gzip", "deflate"])
async def test_a_packed_reply_is_a_steps_result_unless_it_unpacks_past_the_limit(receiver, encoding):
    answer(receiver, body=PACKERS[encoding](b'{"id": 7}'), headers={"Content-Encoding": encoding})
    assert await call(HttpPost(receiver.url)) == {"id": 7}
    answer(receiver, body=bomb(encoding), headers={"Content-Encoding": encoding})
    assert await call(HttpPost(receiver.url)) is None


@pytest.mark.parametrize("encoding", PACKERS)
async def test_a_notice_is_delivered_however_its_reply_is_packed(receiver, encoding):
    answer(receiver, body=b"not packed at all", headers={"Content-Encoding": encoding})
    await notify(receiver.url)
    assert len(receiver.requests) == 1


@pytest.mark.parametrize(
    ("location", "shown"), [(MOVED, SHOWN), ("/v2/hush-own/", "/v2/***/"), ("http://[hush", "no URL")]
)
class TestARedirectSaysWhereToWithNoSecret:
    async def test_in_a_steps_error(self, receiver, location, shown):
        answer(receiver, 301, headers={"Location": location})
        with pytest.raises(Reject, match="301") as raised:
            await call(HttpPut(f"{receiver.url}/hush-own"))
        assert shown in str(raised.value) and "hush" not in str(raised.value)

    async def test_in_an_error_about_a_token(self, receiver, location, shown):
        answer(receiver, 301, headers={"Location": location.replace("hush-own", "hush-0")})
        with pytest.raises(Unavailable, match="301") as raised:
            await call(oauth(receiver))
        assert shown in str(raised.value) and "hush" not in str(raised.value)

    async def test_in_an_error_about_a_notice(self, receiver, location, shown):
        answer(receiver, 301, headers={"Location": location})
        with pytest.raises(courier.Undelivered, match="301") as raised:
            await notify(f"{receiver.url}/hush-own")
        assert shown in str(raised.value) and "hush" not in str(raised.value)


@pytest.mark.parametrize(("location", "shown"), [(MOVED, SHOWN), ("/loop?hush", "/loop?***"), ("//[hush", "no URL")])
async def test_a_feeds_redirect_says_where_to_with_no_secret(receiver, location, shown, caplog):
    answer(receiver, 301, headers={"Location": location})
    _, [said] = await polled(Rss(receiver.url), caplog)
    assert shown in said and "hush" not in said


@pytest.mark.parametrize(
    ("style", "status", "reply", "ended"),
    [
        ("stripe", 400, {"text": '{"error": {"type": "idempotency_error"}}'}, "unknown"),
        ("stripe", 402, {"text": '{"error": {"type": "card_error"}}'}, "reject"),
        ("ietf", 422, {"text": '{"title": "Idempotency-Key is already used"}'}, "unknown"),
        ("ietf", 422, {"headers": {"Link": '</docs/idempotency>; rel="describedby"'}}, "unknown"),
        ("ietf", 422, {"text": '{"title": "The amount is too small"}'}, "reject"),
        ("ietf", 400, {"text": '{"title": "Idempotency-Key is missing"}'}, "reject"),
    ],
)
async def test_a_key_that_came_before_with_other_content_is_no_certain_refusal(receiver, style, status, reply, ended):
    answer(receiver, status, **reply)
    assert await ending(call(HttpPost(receiver.url, key_window="24h", key_style=style))) == ended


@pytest.mark.parametrize(
    "step",
    [
        lambda url: HttpPost(url + "/{lower(id)}"),
        lambda url: HttpPost(url, key_window="1h", body=lambda event: {"at": object()}),
        lambda url: Email(
            url.replace("http", "smtp"), sender="a@a.example", to="b@a.example", subject="", text="{lower(id)}"
        ),
    ],
    ids=["url", "body", "email"],
)
async def test_an_event_that_no_request_can_be_made_of_is_rejected_unsent(receiver, step):
    with pytest.raises(Reject):
        await call(step(receiver.url), {"id": 1})
    assert receiver.requests == []
