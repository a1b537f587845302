"""POST and its idempotency key."""

import asyncio

import pytest
from aiohttp import web

from semel import ConfigError
from semel_processors import HttpPost
from tests.steps.calling import answer, call, ending, event, opened
from tests.support.waiting import async_until


async def test_a_post_is_keyed_only_with_a_window(receiver):
    steps = [
        HttpPost(receiver.url),
        HttpPost(receiver.url, key_window="1h"),
        HttpPost(receiver.url, key_window="24h", key_style="stripe"),
    ]
    for step in steps:
        await call(step)
    key = event().idempotency_key
    assert [(s.kind, s.window) for s in steps] == [("unsafe", None), ("keyed", 3600), ("keyed", 86400)]
    assert [r.headers.get("Idempotency-Key") for r in receiver.requests] == [None, f'"{key}"', key]
    with pytest.raises(ConfigError, match="needs key_window"):
        HttpPost(receiver.url, key_style="stripe")


async def test_a_timeout_then_409_then_200_is_one_payout(receiver):
    payouts, finished = [], False

    async def respond(request):
        if request.headers["Idempotency-Key"] not in payouts:
            payouts.append(request.headers["Idempotency-Key"])
            await asyncio.Future()
        if finished:
            return web.json_response({"id": "po_1"})
        return web.Response(status=409, headers={"Retry-After": "2"})

    receiver.respond = respond
    first = asyncio.ensure_future(call(HttpPost(receiver.url, key_window="1h"), timeout=60))
    await async_until(lambda: payouts)
    assert await ending(asyncio.wait_for(first, 0)) == "unknown"
    async with opened(HttpPost(receiver.url, key_window="1h")) as run:  # as after a restart
        waiting = asyncio.ensure_future(run())
        assert await ending(waiting) == "unknown"
        assert waiting.exception().after == 2
        finished = True
        assert await run() == {"id": "po_1"}
    assert len(payouts) == 1


@pytest.mark.parametrize("option", ["body", "form"])
async def test_one_key_goes_with_the_same_bytes_however_a_copy_orders_its_members(receiver, option):
    step = HttpPost(receiver.url, key_window="1h", **{option: "@"})
    await call(step, {"a": 1, "b": [{"x": 2, "y": 3}]})
    await call(step, {"b": [{"y": 3, "x": 2}], "a": 1})
    first, second = receiver.requests
    assert first.body == second.body != b""


@pytest.mark.parametrize(
    ("status", "advice", "ended"),
    [
        (200, "false", "done"),
        (400, None, "reject"),
        (400, "true", "retry"),
        (401, "false", "unavailable"),
        (402, "false", "reject"),
        (408, "false", "reject"),
        (409, "true", "unknown"),
        (409, "false", "unknown"),
        (429, None, "unavailable"),
        (429, "true", "retry"),
        (500, "false", "unknown"),
        (503, "true", "unknown"),
    ],
)
async def test_stripes_advice_is_followed_but_never_removes_doubt(receiver, status, advice, ended):
    answer(receiver, status, headers={"Retry-After": "1"} | ({"Stripe-Should-Retry": advice} if advice else {}))
    assert await ending(call(HttpPost(receiver.url, key_window="24h", key_style="stripe"))) == ended


async def test_a_connection_that_went_stale_puts_no_unsafe_post_in_doubt(receiver):
    used = set()

    async def respond(request):
        if request._transport in used:
            return request.drop()
        used.add(request._transport)
        return web.Response()

    receiver.respond = respond
    async with opened(HttpPost(receiver.url)) as run:
        assert [await ending(run()) for _ in range(3)] == ["done"] * 3
