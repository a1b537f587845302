"""Logging in to a real broker, and being told why that failed."""

import base64
import logging

import pytest
import trustme
from aiohttp import web

from semel.core.errors import ConfigError, SemelError
from semel.core.security import Security
from semel.core.settings import Settings
from semel.kafka.connection import connect
from tests.security.secured import PASSWORD, token


@pytest.fixture(scope="module")
def topic(secured):
    """One that only the user "worker" may see."""
    secured.allow("worker", [("topic", "private", False, "Describe")])
    return secured.kafka.create("private")


@pytest.fixture(scope="module")
def scram(secured):
    return secured.login("worker")


def connected(address, kafka):
    return connect(Settings("shop", address, kafka=None if kafka is None else Security.of(kafka)))


async def sees(address, kafka, topic):
    async with connected(address, kafka) as log:
        return topic in await log.topics([topic])


def bearer(secured, **options):
    return {"ca_file": secured.ca_file, "sasl": "OAUTHBEARER", **options}


async def test_passwords_log_in_and_stay_out_of_the_most_detailed_log(secured, scram, topic, caplog):
    caplog.set_level(logging.DEBUG)
    assert await sees(secured.address(), scram, topic)
    assert await sees(secured.address(), secured.login("worker", "SCRAM-SHA-256"), topic)
    assert await sees(secured.address(), scram | {"sasl": "plain", "password": "plain-password"}, topic)
    assert await sees(secured.address("CLEAR"), scram | {"tls": False, "ca_file": None}, topic)
    assert "SaslHandShakeRequest" in caplog.text
    assert "plain-password" not in caplog.text


async def test_a_client_certificate_logs_in(secured, topic, tmp_path):
    leaf = secured.authority.issue_cert(
        "client.example", common_name="c", organization_name="o", organization_unit_name="u"
    )
    leaf.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    leaf.private_key_pem.write_to_path(tmp_path / "key.pem")
    secured.allow("CN=c,OU=u,O=o", [("topic", topic, False, "Describe")])
    files = {"ca_file": secured.ca_file, "cert_file": tmp_path / "cert.pem", "key_file": tmp_path / "key.pem"}
    assert await sees(secured.address("MUTUAL"), files, topic)


async def test_a_token_file_is_read_anew_for_each_connection(secured, topic, tmp_path):
    file = tmp_path / "token"
    file.write_text(f"\ufeff{token('worker')}\r\n")
    async with connected(secured.address(), bearer(secured, token_file=file)) as log:
        assert await log.topics([topic])
        file.write_text(token("stranger"))
        log.cluster.close()
        with pytest.raises(ConfigError, match="does not allow Describe"):
            await log.topics([topic])


async def test_a_plain_or_an_async_function_gives_the_token(secured, topic):
    async def later():
        return token("worker")

    for function in (lambda: token("worker"), later):
        assert await sees(secured.address(), bearer(secured, token=function, extensions={"pool": "a"}), topic)


async def test_client_credentials_fetch_one_token_for_many_connections(secured, topic, receiver):
    async def grant(request):
        if request.headers["Authorization"] != f"Basic {base64.b64encode(b'shop:s%3Acret').decode()}":
            return web.json_response({"error": "invalid_client"}, status=401)
        return web.json_response({"access_token": token("worker"), "expires_in": 3600})

    receiver.respond = grant
    client = bearer(secured, token_url=f"{receiver.url}/token", client_id="shop", client_secret="s:cret", scope="a b")
    async with connected(secured.address(), client) as log:
        log.cluster.close()
        assert await log.topics([topic])
    assert [each.body for each in receiver.requests] == [b"grant_type=client_credentials&scope=a+b"]
    with pytest.raises(ConfigError, match=r"kafka\.token_url gave no token \(it answered 401"):
        await sees(secured.address(), client | {"client_secret": "another"}, topic)


async def test_each_way_to_be_turned_away_is_named(secured, scram, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    tls, stale = {"ca_file": secured.ca_file}, token("worker", lasts=-3600)
    login, plain = secured.address(), secured.address("PLAINTEXT")
    clear = scram | {"tls": False, "ca_file": None}
    for address, kafka, message in [
        (login, scram | {"password": "wrong-horse"}, 'refused the SCRAM-SHA-512 login of "worker"'),
        (login, scram | {"sasl": "PLAIN"}, 'refused the PLAIN login of "worker"'),
        (login, bearer(secured, token=lambda: stale), "refused the token .*invalid_token"),
        (login, bearer(secured, token=lambda: 1 / 0), r"kafka\.token gave no token \(division by zero"),
        (login, scram | {"ca_file": tmp_path / "other.pem"}, "certificate that is not trusted"),
        (login, scram | {"ca_file": None}, "certificate that is not trusted"),
        (secured.address(host="localhost"), scram, 'not for the host name "localhost"'),
        (plain, tls, "If this port is without TLS"),
        (login, None, "expects TLS"),
        (login, clear, "expects TLS"),
        (login, tls, "If it asks for a login"),
        (plain, clear, "takes no SASL login"),
        (secured.address("CLEAR"), clear | {"sasl": "SCRAM-SHA-256"}, "does not offer SCRAM-SHA-256"),
        (secured.address("MUTUAL"), tls, "client certificate"),
    ]:
        with pytest.raises(SemelError, match=message) as raised:
            await sees(address, kafka, "any")
        assert not any(secret in str(raised.value) for secret in (PASSWORD, "wrong-horse", stale))
