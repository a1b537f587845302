"""Credentials: how they are sent, and that they are never shown."""

import asyncio
import traceback
from base64 import b64decode
from urllib.parse import parse_qsl

import pytest
from aiohttp import web

from semel import Unavailable
from semel.core.secrets import scrub
from semel_processors import HttpPost, HttpPut
from tests.steps.calling import HANG, answer, call, ending, opened


class Provider:
    """Issues tokens at /token, and elsewhere takes only the one that is `valid`."""

    def __init__(self, receiver):
        self.receiver, self.asked, self.valid, self.expires_in = receiver, [], "token-1", "3600"
        receiver.respond = self.respond

    def step(self, **more):
        client = {"client_id": "my id", "client_secret": "s3:cret", "scope": "a b"}
        auth = {"type": "oauth2", "token_url": self.receiver.url + "/token"} | client | more
        return HttpPost(self.receiver.url + "/calls", auth=auth)

    async def respond(self, request):
        if request.path == "/token":
            self.asked.append(request)
            return web.json_response({"access_token": f"token-{len(self.asked)}", "expires_in": self.expires_in})
        return web.Response(status=200 if request.headers["Authorization"] == f"Bearer {self.valid}" else 401)


@pytest.fixture
def provider(receiver):
    return Provider(receiver)


async def test_bearer_and_basic_credentials_are_sent(receiver):
    await call(HttpPut(receiver.url, auth={"type": "bearer", "token": "abc-123\n"}))
    await call(HttpPut(receiver.url, auth={"type": "basic", "username": "Aladdin", "password": "open sesame"}))
    await call(HttpPut(receiver.url.replace("//", "//Aladdin:open%20sesame@")))
    basic = "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="  # RFC 7617's example
    assert [r.headers["Authorization"] for r in receiver.requests] == ["Bearer abc-123", basic, basic]


async def test_concurrent_calls_share_one_token_and_one_refresh(provider):
    async with opened(provider.step()) as run:
        await asyncio.gather(*(run() for _ in range(16)))
        assert len(provider.asked) == 1
        provider.valid = "token-2"
        await asyncio.gather(*(run() for _ in range(16)))
    first, _ = provider.asked
    assert b64decode(first.headers["Authorization"].split()[1]) == b"my+id:s3%3Acret"
    assert first.body == b"grant_type=client_credentials&scope=a+b"


async def test_client_credentials_can_go_in_the_body(provider):
    await call(provider.step(credentials_in="body"))
    assert "Authorization" not in provider.asked[0].headers
    assert ("client_secret", "s3:cret") in parse_qsl(provider.asked[0].body.decode())


async def test_a_second_401_pauses_the_step(provider, receiver):
    provider.valid = "none"
    assert await ending(call(provider.step())) == "unavailable"
    assert [request.path for request in receiver.requests] == ["/token", "/calls"] * 2


async def test_an_expired_token_is_replaced_before_it_is_refused(provider, receiver):
    provider.expires_in = 1e-9
    async with opened(provider.step()) as run:
        await run()
        provider.valid = "token-2"
        await run()
    assert [request.path for request in receiver.requests] == ["/token", "/calls"] * 2


async def test_a_cancelled_call_does_not_cancel_the_refresh_that_others_wait_for(provider):
    step = provider.step()
    async with opened(step) as run:
        first, second = asyncio.ensure_future(run()), asyncio.ensure_future(run())
        while step._auth._fetch is None:
            await asyncio.sleep(0)
        first.cancel()
        await second
    assert len(provider.asked) == 1


@pytest.mark.parametrize("fault", ["drop", "hang", "refuse", "nonsense"])
async def test_trouble_at_the_token_endpoint_leaves_no_doubt(provider, receiver, fault):
    async def respond(request):
        if fault == "hang":
            await asyncio.Future()
        if fault == "drop":
            return request.drop()
        return web.Response(status=400 if fault == "refuse" else 200, text="[]")

    receiver.respond = respond
    with pytest.raises(Unavailable, match="no OAuth2 token"):
        await call(provider.step(), timeout=HANG)
    assert [request.path for request in receiver.requests] == ["/token"]


async def test_one_events_own_token_cannot_pause_the_step(receiver):
    answer(receiver, 401)
    assert await ending(call(HttpPut(receiver.url, headers={"Authorization": "Bearer {id}"}))) == "reject"


@pytest.mark.parametrize("fault", ["echo", "cut", "drop", "down"])
async def test_no_secret_reaches_an_error(receiver, fault):
    secrets = ["pw-in-url", "Xk29fj3Lq0Zp7Rt5Vb8N", "short-path", "in-query", "in-header", "from-event"]
    url = receiver.url.replace("//", "//me:pw-in-url@") + "/Xk29fj3Lq0Zp7Rt5Vb8N/short-path?token=in-query"

    async def respond(request):
        if fault == "drop":
            return request.drop()
        echo = f"no such hook {request.path} {' '.join(secrets)} {request.headers['Authorization']}"
        return web.Response(status=400, text=echo if fault == "echo" else "x" * 192 + secrets[1])

    receiver.respond = respond
    if fault == "down":
        receiver.stop()
    step = HttpPost(url, headers={"X-Api-Key": "in-header", "X-Token": "{id}"})
    with pytest.raises(Exception, match=f"POST to 127.0.0.1:{receiver.port} ") as raised:
        await call(step, {"id": secrets[5]})
    shown = "".join(traceback.format_exception(type(raised.value), raised.value, None))
    assert [secret for secret in [*secrets, "bWU6cHctaW4tdXJs"] if secret[:8] in shown] == []
    assert ("no such hook" in shown) == (fault == "echo")


def test_secrets_are_registered_and_plain_words_are_not():
    HttpPost("http://127.0.0.1/invoices/T0k3nT0k3nT0k3nT0?sig=s-i-g&view=full", headers={"X-Key": "k-e-y"})
    assert scrub("invoices T0k3nT0k3nT0k3nT0 s-i-g full k-e-y") == "invoices *** *** full ***"
