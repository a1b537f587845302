"""What the HTTP steps make of a reply, or of none."""

import asyncio
import re
import time
from email.utils import formatdate
from pathlib import Path

import pytest
from aiohttp import web

from semel import Reject, Unavailable
from semel.steps import retry_after
from semel_processors import HttpDelete, HttpPost, HttpPut
from semel_processors.http import outages
from tests.steps.calling import HANG, answer, call, ending, event, opened

MANUAL = Path(__file__).parents[2] / "docs" / "steps" / "http.md"
STEPS = {
    "put": HttpPut,
    "keyed": lambda url: HttpPost(url, key_window="1h"),
    "unsafe": HttpPost,
}
each_kind = pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)


def documented(column, status, waits):
    """The first row of the manual's table that fits."""
    for label, *cells in re.findall(r"(?m)^\| (\d.*?) \| (\w+) \| (\w+) \| (\w+) \|", MANUAL.read_text()):
        codes = re.findall(r"\d\w\w", label)
        if (waits or "Retry-After" not in label) and {str(status), f"{status // 100}xx"} & set(codes):
            return cells[column]
    raise AssertionError(f"the manual has no row for {status}")


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.parametrize(("column", "step"), list(enumerate(STEPS.values())), ids=STEPS)
async def test_every_status_ends_as_the_manual_says(receiver, column, step, waits):
    statuses = [*range(200, 209), *range(300, 309), *range(400, 452), *range(500, 531)]
    ended = {}
    async with opened(step(receiver.url)) as run:
        for status in statuses:
            answer(receiver, status, headers={"Retry-After": "1"} if waits else {})
            ended[status] = await ending(run())
    assert ended == {status: documented(column, status, waits) for status in statuses}
    assert len(receiver.requests) == len(statuses)


@pytest.mark.parametrize(("status", "ended"), [(204, "done"), (404, "done"), (410, "done"), (403, "reject")])
async def test_deleting_what_is_gone_is_success(receiver, status, ended):
    answer(receiver, status)
    assert await ending(call(HttpDelete(receiver.url))) == ended


async def test_a_redirect_to_a_sign_in_page_is_not_followed_and_is_not_success(receiver):
    answer(receiver, 302, headers={"Location": "/signin"})
    with pytest.raises(Reject, match="Redirects are not followed"):
        await call(HttpPut(receiver.url + "/orders/1"))
    assert [request.path for request in receiver.requests] == ["/orders/1"]


@each_kind
async def test_a_refused_connection_proves_that_nothing_happened(receiver, step):
    async with opened(step(receiver.url)) as run:
        await run()
        receiver.stop()
        await asyncio.sleep(0.01)  # the loop has to see the pooled connection end
        with pytest.raises(Unavailable, match="Connection refused"):
            await run()
        receiver.start()
        await run()
    assert len(receiver.requests) == 2


async def test_a_failed_handshake_proves_that_nothing_happened(receiver):
    with pytest.raises(Unavailable, match="TLS failed"):
        await call(HttpPost(receiver.url.replace("http", "https")))


async def test_a_name_that_is_not_found_proves_that_nothing_happened(monkeypatch):
    async def resolve(*args, **kwargs):
        raise OSError(None, "not found")

    monkeypatch.setattr("aiohttp.TCPConnector._resolve_host", resolve)
    with pytest.raises(Unavailable, match="name was not found"):
        await call(HttpPost("http://localhost"))


async def test_a_handshake_that_hangs_ends_before_the_timeout_would_leave_doubt():
    held = []
    async with await asyncio.start_server(lambda _, writer: held.append(writer), "127.0.0.1") as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        assert await ending(call(HttpPost(url), timeout=HANG)) == "unavailable"
        held[0].close()


@each_kind
async def test_a_dropped_connection_is_unknown_and_nothing_is_sent_again(receiver, step):
    async def drop(request):
        return request.drop()

    async with opened(step(receiver.url)) as run:
        await run()
        receiver.respond = drop
        assert await ending(run()) == "unknown"
    assert len(receiver.requests) == 2


async def test_a_gateway_error_is_the_events_fault_once_others_succeed(receiver):
    async def respond(request):
        return web.Response(status=502 if request.json["id"] == "bad" else 200)

    receiver.respond = respond
    bad = event({"id": "bad"}, key="bad")
    async with opened(HttpPut(receiver.url)) as run:
        ended = [await ending(run(given)) for given in (bad, bad, event(), bad)]
    assert ended == ["unavailable", "unavailable", "done", "unknown"]


async def test_a_gateway_error_pauses_the_step_for_minutes_but_not_for_ever(receiver, monkeypatch):
    answer(receiver, 504)
    async with opened(HttpPut(receiver.url)) as run:
        for now, ended in [(0, "unavailable"), (899, "unavailable"), (901, "unknown")]:
            monkeypatch.setattr(outages, "monotonic", lambda now=now: now)
            assert await ending(run()) == ended


async def test_a_rate_limit_carries_its_wait(receiver):
    dates = {"Date": "Fri, 25 Dec 2026 10:00:00 GMT", "Retry-After": "Fri, 25 Dec 2026 10:00:03 GMT"}
    answer(receiver, 429, headers=dates)
    with pytest.raises(Unavailable) as raised:
        await call(HttpPut(receiver.url))
    assert raised.value.after == 3


@pytest.mark.parametrize(
    ("text", "wait"),
    [
        ("3", 3),
        ("0.5", 0.5),
        ("-3", 0),
        ("9" * 400, 3600),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 0),
        ("Sun Nov  6 08:49:37 1994", 0),
        ("nan", None),
        ("soon", None),
    ],
)
def test_retry_after_is_never_negative_and_is_bounded(text, wait):
    assert retry_after({"Retry-After": text}) == wait


def test_retry_after_falls_back_on_our_clock():
    assert 500 < retry_after({"Retry-After": formatdate(time.time() + 600, usegmt=True)}) <= 600


@pytest.mark.parametrize(
    ("body", "result"),
    [
        (b'{"id": 18446744073709551617}', {"id": 2**64 + 1}),
        (b'\xef\xbb\xbf{"id":' + b" " * 100_000 + b"1}", {"id": 1}),
        (b"ok", None),
        (b"\xff\xfe\xfd", None),
        (b"[NaN]", None),
        (b'"\\ud83d"', None),
        (b"[" * 200 + b"]" * 200, None),
        (b'"' + b"x" * 65_535 + b'"', None),
        (b'"' + b"x" * 2_000_000 + b'"', None),
    ],
    ids=["exact", "padded", "text", "binary", "nan", "surrogate", "deep", "large", "huge"],
)
async def test_the_result_is_the_replys_json_if_a_result_can_hold_it(receiver, body, result):
    answer(receiver, 201, body=body)
    assert await call(HttpPost(receiver.url)) == result


@pytest.mark.parametrize(
    ("rest", "hangs"),
    [
        (b"Content-Length: 9\r\n\r\n{", False),
        (b"Content-Length: 9\r\n\r\n{", True),
        (b"Content-Encoding: br\r\nContent-Length: 2\r\n\r\nxx", False),
        (b"X-Long: " + b"x" * 20_000 + b"\r\nContent-Length: 0\r\n\r\n", False),
    ],
    ids=["cut off", "slow", "wrongly encoded", "long header"],
)
async def test_a_bad_body_does_not_put_a_success_in_doubt(rest, hangs):
    assert await post_answered_with_200_and(rest, hangs) is None


@pytest.mark.parametrize(
    "rest", [b"Transfer-Encoding: chunked\r\n\r\nnonsense\r\n", b"Content-Length: 1\r\n\r\n{}}}\r\n\r\n"]
)
async def test_a_reply_that_is_not_valid_http_is_unknown(rest):
    assert await ending(post_answered_with_200_and(rest)) == "unknown"


async def post_answered_with_200_and(rest, hangs=False):
    async def serve(reader, writer):
        await reader.readuntil(b"}")
        writer.write(b"HTTP/1.1 200 OK\r\n" + rest)
        if hangs:
            await reader.read()
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1") as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        return await call(HttpPost(url), timeout=HANG if hangs else 10)
