"""Fetching schemas: once each, with a login, and with an outage told from an id that is unknown."""

import asyncio
import json
import ssl
import sys
from base64 import b64encode

import pytest
import trustme
from aiohttp import web

import semel
from semel import ConfigError, Unavailable
from semel.core.errors import Invalid
from semel.core.signals import outage_behind
from semel.formats.registry import fetcher
from semel.formats.registry.waiting import waited
from semel.log import Record
from tests.support.registry import RegistryServer
from tests.support.waiting import until

NUMBER = {"schema": '"long"'}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    for name, value in {"_LAG": 0.3, "_LAG_STEP": 0.05, "_FAILURE_HOLDS": 0.3, "_ABSENCE_HOLDS": 0.3}.items():
        monkeypatch.setattr(fetcher, name, value)


@pytest.fixture
def registry():
    with RegistryServer() as server:
        server.memory.register("orders-value", NUMBER)
        yield server


def reader(url, **options):
    app = semel.App("shop", broker="127.0.0.1:1", registry={"url": url, **options})
    format = app.pipeline("orders", topic="orders", key="@", remember="1d", format="registry").format

    def read(data=b"\0\0\0\0\1\x0e", headers=()):
        return waited(lambda: format.read(Record(0, 0, None, data, headers)))

    return read


def outage(read, *args):
    with pytest.raises(Invalid) as raised:
        read(*args)
    assert isinstance(outage_behind(raised.value), Unavailable), raised.value
    return str(raised.value)


def refusal(read, *args):
    with pytest.raises(Invalid) as raised:
        read(*args)
    assert outage_behind(raised.value) is None, raised.value
    return str(raised.value)


def readable(read, *args):
    try:
        return read(*args)
    except Invalid:
        return None


def answering(registry, status, body=None, **headers):
    async def respond(request):
        return web.Response(status=status, text=body, headers=headers)

    registry.respond = respond


def test_a_schema_is_fetched_once(registry):
    read = reader(registry.url)
    assert [read() for _ in range(50)] == [7] * 50
    assert [request.path for request in registry.requests] == ["/schemas/ids/1"]


def test_the_id_may_be_in_a_header_as_a_number_or_a_guid(registry):
    read, guid = reader(registry.url), bytes.fromhex(registry.memory.schemas[1]["guid"].replace("-", ""))
    assert read(b"\x0e", [("__value_schema_id", b"\0\0\0\0\1")]) == 7
    assert read(b"\x0e", [("__value_schema_id", b"\1" + guid), ("__key_schema_id", b"?")]) == 7
    assert "__value_schema_id holds no schema id" in refusal(read, b"\x0e", [("__value_schema_id", b"\1")])


@pytest.mark.parametrize("data", [b"", b"\0\0\0", b'{"id": 1}'])
def test_bytes_with_no_framing_are_invalid_and_ask_nothing(registry, data):
    assert "does not name a schema" in refusal(reader(registry.url), data)
    assert registry.requests == []


def test_bytes_that_do_not_fit_name_the_id(registry):
    assert "it does not fit schema 1:" in refusal(reader(registry.url), b"\0\0\0\0\1\xff")


def test_an_id_that_the_registry_still_lacks_is_invalid_until_it_has_it(registry):
    read, data = reader(registry.url), b"\0\0\0\0\2\x02"
    assert "has no schema 2" in refusal(read, data)
    assert len(registry.requests) > 1
    registry.memory.register("other", {"schema": '"int"'})
    assert until(lambda: readable(read, data)) == 1


def test_an_id_that_reaches_this_replica_late_is_waited_for(registry, monkeypatch):
    monkeypatch.setattr(fetcher, "_LAG", 60)

    async def respond(request):
        if len(registry.requests) == 3:
            registry.memory.register("other", {"schema": '"int"'})
        return await registry.answer(request)

    registry.respond = respond
    assert reader(registry.url)(b"\0\0\0\0\2\x02") == 1


def test_a_guid_is_invalid_on_a_healthy_registry_that_knows_none(registry):
    async def respond(request):
        return web.Response(status=404, text="?") if "guids" in request.path else await registry.answer(request)

    registry.respond = respond
    assert "has no schema 00000000-" in refusal(reader(registry.url), b"\1" + bytes(17))


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"schema": '"lnog"'}, "schema 2 cannot be used"),
        ({"schema": "x", "schemaType": "THRIFT"}, "schema 2 is of the type THRIFT"),
        (
            {"schema": '"A"', "references": [{"name": "A", "subject": "gone", "version": 1}]},
            'no version 1 of the subject "gone", which schema 2 refers to',
        ),
    ],
)
def test_a_schema_that_cannot_be_used_makes_its_records_invalid(registry, schema, message):
    registry.memory.register("other", schema)
    assert message in refusal(reader(registry.url), b"\0\0\0\0\2\x02")


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (503, None, "answered 503"),
        (429, '{"message": "slow down"}', "answered 429: slow down"),
        (401, None, "refused the login with 401. Set registry.auth"),
        (403, None, "refused the login with 403"),
        (404, "<html>nginx</html>", "not as a registry does. Check registry.url"),
        (404, '{"error_code": 404}', "not as a registry does"),
        (200, "<html>Sign in</html>", "not as a registry does"),
        (200, '{"schema": "\\"long\\"", "references": [{}]}', "answer cannot be used"),
    ],
)
def test_a_registry_that_does_not_answer_as_one_is_an_outage_that_ends(registry, status, body, message):
    read = reader(registry.url)
    answering(registry, status, body)
    assert message in outage(read)
    registry.respond = registry.answer
    assert until(lambda: readable(read)) == 7


def test_a_registry_that_is_away_is_an_outage(registry):
    registry.stop()
    assert f"registry at 127.0.0.1:{registry.port} cannot be reached: Connection refused" in outage(
        reader(registry.url)
    )


def test_a_slow_registry_is_an_outage(registry, monkeypatch):
    registry.respond = lambda request: asyncio.Event().wait()
    assert "did not answer within 0.1 s" in outage(reader(registry.url, timeout=0.1))
    monkeypatch.setattr(fetcher, "_SLOW", 0.1)
    assert "is slow to give schema 1" in outage(reader(registry.url))


def test_a_redirect_is_not_followed(registry, receiver):
    answering(registry, 302, Location=f"{receiver.url}/login")
    assert f"redirect to {receiver.url}/login" in outage(
        reader(registry.url, auth={"type": "bearer", "token": "t0ken"})
    )
    assert receiver.requests == []


def test_a_missing_extra_is_an_outage_that_names_it(registry, monkeypatch):
    monkeypatch.setitem(sys.modules, "semel.formats.avro.codec", None)
    assert "semel[avro]" in outage(reader(registry.url))


def test_a_path_and_headers_go_with_each_request(registry):
    async def respond(request):
        request.path = request.path.removeprefix("/apis/ccompat/v7")
        return await registry.answer(request)

    registry.respond = respond
    assert reader(f"{registry.url}/apis/ccompat/v7/", headers={"target-sr-cluster": "lsrc-1"})() == 7
    assert registry.requests[0].headers["target-sr-cluster"] == "lsrc-1"


def test_a_password_is_sent_and_never_shown(registry):
    in_url = registry.url.replace("//", "//ann:p%40ss-word@")
    assert (
        reader(in_url)() == reader(registry.url, auth={"type": "basic", "username": "ann", "password": "p@ss-word"})()
    )
    assert {each.headers["Authorization"] for each in registry.requests} == {
        f"Basic {b64encode(b'ann:p@ss-word').decode()}"
    }
    answering(registry, 500, '{"message": "no such password as p@ss-word"}')
    assert "ss-word" not in outage(reader(in_url))


def test_an_oauth_token_is_kept_and_renewed_when_it_is_refused(registry, receiver):
    async def grant(request):
        return web.json_response({"access_token": f"token-{len(receiver.requests)}", "expires_in": 3600})

    async def respond(request):
        refused = request.headers["Authorization"] != "Bearer token-2"
        return web.Response(status=401) if refused else await registry.answer(request)

    receiver.respond, registry.respond = grant, respond
    registry.memory.register("other", {"schema": '"int"'})
    auth = {"type": "oauth2", "token_url": receiver.url, "client_id": "semel", "client_secret": "hush-hush"}
    read = reader(registry.url, auth=auth)
    assert (read(), read(b"\0\0\0\0\2\x02"), len(receiver.requests)) == (7, 1, 2)


async def test_a_private_authority_and_a_client_certificate(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    authority.issue_cert("semel").private_key_and_cert_chain_pem.write_to_path(cert := tmp_path / "cert.pem")

    async def respond(request):
        return web.Response(text=json.dumps(NUMBER))

    async with await asyncio.get_running_loop().create_server(web.Server(respond), "127.0.0.1", ssl=context) as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        assert await asyncio.to_thread(reader(url, ca_file=ca, cert_file=cert)) == 7
        assert "TLS failed" in await asyncio.to_thread(outage, reader(url))
        assert "cannot be reached" in await asyncio.to_thread(outage, reader(url, ca_file=ca))


@pytest.mark.parametrize(
    ("registry", "options", "message"),
    [
        (None, {"format": "registry"}, 'format: "registry" needs the registry\'s address'),
        (None, {"key_format": "registry"}, "key_format: .* needs the registry's address"),
        (None, {"format": "avro"}, 'needs a schema.*write "registry"'),
        (None, {"format": "registy"}, 'Did you mean "registry"'),
        (None, {"format": {"schema": "a.avsc"}}, "format: type is missing"),
        (None, {"format": {"type": "json", "schema": "a"}}, "has no options. Remove schema"),
        ({"url": "registry:8081"}, {}, "registry: url: it should be one address"),
        ({"url": "http://127.0.0.1:1,http://127.0.0.1:2"}, {}, "url: it should be one address"),
        ({"uri": "http://127.0.0.1:1"}, {}, 'Did you mean "url"'),
        ({"url": "http://127.0.0.1:1", "auth": {"type": "digest"}}, {}, "auth: type should be"),
        ({"url": "http://a:b@127.0.0.1:1", "auth": {"type": "bearer", "token": "t"}}, {}, "Keep one of the two"),
        ({"url": "http://127.0.0.1:1", "headers": {"a": "b\nc"}}, {}, 'headers: "a" cannot be sent'),
        ({"url": "https://127.0.0.1:1", "ca_file": "gone.pem"}, {}, "ca_file: it cannot be read"),
    ],
)
def test_a_wrong_option_is_refused_at_load(registry, options, message):
    with pytest.raises(ConfigError, match=message):
        app = semel.App("shop", broker="127.0.0.1:1", registry=registry)
        app.pipeline("orders", topic="orders", key="id", remember="1d", **options)
