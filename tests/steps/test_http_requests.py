"""What the HTTP steps send."""

import asyncio
from urllib.parse import parse_qsl

import pytest
from aiohttp import web

from semel import ConfigError, Reject
from semel_processors import HttpDelete, HttpPut
from tests.steps.calling import answer, call, ending, event, opened

URL = "http://127.0.0.1"  # for steps that are never run


async def test_put_sends_the_whole_event_with_exact_numbers(receiver):
    await call(HttpPut(receiver.url + "/orders/{id}"), {"id": 2**64 + 1, "name": "Zoë"})
    [request] = receiver.requests
    assert (request.method, request.path) == ("PUT", "/orders/18446744073709551617")
    assert request.headers["Content-Type"] == "application/json"
    assert request.json == {"id": 2**64 + 1, "name": "Zoë"}


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        ("inv#1", "inv%231"),
        ("inv#2", "inv%232"),
        ("a/b", "a%2Fb"),
        ("a?b", "a%3Fb"),
        ("a%2Fb", "a%252Fb"),
        ("a&b=c d+", "a%26b%3Dc%20d%2B"),
        ("...", "..."),
        ("../x", "..%2Fx"),
        ("é\r\n", "%C3%A9%0D%0A"),
        (7.0, "7"),
        (0, "0"),
        (False, "false"),
    ],
)
async def test_a_value_is_escaped_once_as_one_segment_or_query_value(receiver, value, sent):
    await call(HttpDelete(receiver.url + "/a b%2F/{id}/x?q={id}&r=1"), {"id": value})
    [request] = receiver.requests
    assert (request.path, request.body) == (f"/a%20b%2F/{sent}/x?q={sent}&r=1", b"")


@pytest.mark.parametrize("value", [{}, *({"id": id} for id in (None, "", ".", "..", [1], "x" * 8001))])
async def test_an_event_that_names_no_resource_is_rejected_unsent(receiver, value):
    with pytest.raises(Reject, match="url: "):
        await call(HttpDelete(receiver.url + "/orders/{id}"), value)
    assert receiver.requests == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "{target}"}, "cannot choose"),
        ({"url": "http://{host}/x"}, "cannot choose"),
        ({"url": URL + "{rest}"}, "cannot choose"),
        ({"url": URL + ":{port}/x"}, "cannot choose"),
        ({"url": "127.0.0.1/x"}, "should start with"),
        ({"url": URL + ":port/x"}, "should start with"),
        ({"url": URL + "/{id"}, "not part of a hole"),
        ({"url": URL + "/x#{id}"}, "never sent"),
        ({"body": "a", "form": "a"}, "both set"),
        ({"body": {"amount": 100}}, "body.amount: it should be an expression"),
        ({"headers": {"Host": "{host}"}}, "cannot choose the host"),
        ({"headers": {"X-A": "a\nb"}}, "line break"),
        ({"headers": {"X A": "a"}}, "a name may hold"),
        ({"headers": {"Content-Length": "1"}}, "already sets"),
        ({"headers": {"Authorization": "a"}, "auth": {"type": "bearer", "token": "t"}}, "already sets"),
        ({"auth": {"type": "bearer", "tokn": "t"}}, 'auth: .*Did you mean "token"'),
        ({"auth": {"type": "bearer", "token": ""}}, "not empty"),
        ({"auth": {"token": "t"}}, "type should be"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ConfigError, match=message):
        HttpPut(**{"url": URL} | options)


async def test_a_body_is_an_expression_or_a_table_of_them(receiver):
    value = {"order": {"id": 1}}
    await call(HttpPut(receiver.url, body="order"), value)
    await call(HttpPut(receiver.url, body={"a": {"id": "order.id"}, "b": lambda e: 2, "c": "gone"}), value)
    with pytest.raises(Reject, match="body is missing"):
        await call(HttpPut(receiver.url, body="ordr"), value)
    assert [request.json for request in receiver.requests] == [{"id": 1}, {"a": {"id": 1}, "b": 2, "c": None}]


async def test_a_form_nests_as_stripe_does(receiver):
    value = {"items": [{"price": "p&1"}], "meta": {"ok": True, "no": None}, "fee": 1e-05, "note": ""}
    await call(HttpPut(receiver.url, form="@"), value)
    [request] = receiver.requests
    assert request.headers["Content-Type"] == "application/x-www-form-urlencoded"
    assert parse_qsl(request.body.decode(), keep_blank_values=True) == [
        ("items[0][price]", "p&1"),
        ("meta[ok]", "true"),
        ("fee", "0.00001"),
        ("note", ""),
    ]


async def test_headers_are_templates_and_stay_one_line(receiver):
    step = HttpPut(receiver.url, headers={"X-Shop": "{{{shop}}}", "Content-Type": "text/x"})
    await call(step, {"shop": "a"})
    with pytest.raises(Reject, match="line break"):
        await call(step, {"shop": "a\r\nX-Other: 1"})
    [request] = receiver.requests
    assert (request.headers["X-Shop"], request.headers.getall("Content-Type")) == ("{a}", ["text/x"])


@pytest.mark.parametrize("step", [HttpPut, HttpDelete])
async def test_a_version_lets_the_receiver_refuse_an_older_write(receiver, step):
    plain, versioned = step(receiver.url + "/{id}"), step(receiver.url + "/{id}", version="v")
    assert [hole.text for hole in plain.overwrites] == ["id"]
    assert versioned.overwrites is None
    answer(receiver, 412)
    assert await ending(call(versioned, {"id": 1, "v": 6})) == "done"
    assert receiver.requests[0].headers["Semel-Version"] == "6"
    assert await ending(call(plain)) == "reject"


async def test_calls_run_side_by_side_on_pooled_connections_without_cookies(receiver):
    together, connections = asyncio.Barrier(4), set()

    async def respond(request):
        connections.add(request._transport)
        await together.wait()
        return web.Response(headers={"Set-Cookie": "a=b"})

    receiver.respond = respond
    # By name, because aiohttp never keeps the cookies of a bare address.
    async with opened(HttpPut(f"http://localhost:{receiver.port}"), concurrency=4) as run:
        await asyncio.gather(*(run() for _ in range(12)))
    assert len(connections) == 4
    assert ["Cookie" in request.headers for request in receiver.requests] == [False] * 12


def test_a_preview_shows_the_host_and_the_resource():
    step = HttpPut("http://u:pass-word@127.0.0.1:81/hooks/private/{id}?key=k-e-y&who={id}")
    assert step.preview(event()) == "would send PUT to 127.0.0.1:81 (id = '1') with 8 bytes of JSON"
