"""The client credentials grant, as the Kafka login and the HTTP steps share it."""

import pytest
from aiohttp import web

from semel.core.security import Security
from semel.kafka.tokens import NoToken, Tokens
from semel.steps import TokenRequest

REQUEST = TokenRequest(client_id="shop", client_secret="hunter2!", scope="", audience="a b")


def test_an_empty_option_is_not_sent():
    assert REQUEST.body == b"grant_type=client_credentials&audience=a+b"


@pytest.mark.parametrize(
    ("reply", "grant"),
    [
        (b'{"access_token": "t-1", "expires_in": "60"}', ("t-1", 60)),
        (b'{"access_token": " t-1\\n", "expires_in": null}', ("t-1", None)),
        (b'{"access_token": "t-1", "name": "Zo\xeb"}', ("t-1", None)),
        (b'{"access_token": "t-1", "expires_in": "soon"}', None),
        (b'{"access_token": "t-1", "expires_in": 1%b}' % (b"0" * 400), None),
        (b'{"access_token": "t\\r\\n1"}', None),
        (b'{"access_token": " "}', None),
        (b'{"access_token": 1}', None),
        (b"[" * 100_000, None),
        (b"[]", None),
        (b"", None),
    ],
    ids=lambda each: str(each)[:50],
)
def test_a_reply_gives_a_token_that_can_be_sent_or_none(reply, grant):
    assert REQUEST.granted(reply) == grant


async def test_a_login_keeps_only_a_usable_token_and_bears_long_headers(receiver):
    given = iter([None, "t-1"])

    async def grant(request):
        return web.json_response({"access_token": next(given)}, headers={"Content-Security-Policy": "x" * 20_000})

    receiver.respond = grant
    tokens = Tokens(Security(sasl="OAUTHBEARER", token_url=receiver.url, client_id="shop", client_secret="hunter2!"))
    with pytest.raises(NoToken, match="no usable access_token"):
        await tokens.token()
    assert [await tokens.token(), await tokens.token()] == ["t-1", "t-1"]
    assert [request.headers["Accept"] for request in receiver.requests] == ["application/json"] * 2
