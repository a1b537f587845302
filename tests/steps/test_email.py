import ssl

import pytest
from aiosmtpd.smtp import AuthResult

from semel import ConfigError, Reject, Unavailable
from semel_processors import Email
from tests.steps.calling import HANG, call, certificate, ending, event
from tests.support.smtp import SmtpReceiver

ORDER = {"email": "ada@a.example", "name": "Ada", "note": "Thanks"}


def email(url="smtp://127.0.0.1", **options):
    usual = {
        "sender": "Shop <shop@shop.example>",
        "to": "{name} <{email}>",
        "subject": "{note}",
        "text": "{note}",
    }
    return Email(url, **usual | options)


@pytest.fixture
def smtp():
    with SmtpReceiver() as server:
        yield server


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server's context, with a certificate that the step trusts."""
    paths = certificate(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(paths[0]))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*paths)
    return context


@pytest.fixture
def remote(monkeypatch):
    """Treat the test's server as a host elsewhere."""
    monkeypatch.setattr("semel_processors.email.smtp._is_loopback", lambda host: False)


def guarded(logins, **options):
    def check(server, session, envelope, mechanism, given):
        logins.append(given.password)
        return AuthResult(success=given.password == b"pass/word", handled=False)

    return SmtpReceiver(authenticator=check, auth_require_tls=False, **options)


def login(server, password="pass%2Fword"):
    return server.url.replace("//", f"//me:{password}@")


async def test_an_email_reaches_everyone_and_hides_its_blind_copies(smtp):
    step = email(smtp.url, cc=["c@a.example", "{email}"], bcc="b@a.example", reply_to="help@shop.example")
    result = await call(step, ORDER)
    [mail] = smtp.mails
    recipients = ["ada@a.example", "c@a.example", "b@a.example"]
    message_id = f"<{event().idempotency_key}@shop.example>"
    assert (step.kind, mail.sender, mail.recipients) == ("unsafe", "shop@shop.example", recipients)
    assert result == {"message_id": message_id, "accepted": recipients, "refused": {}}
    headers = [mail.message[name] for name in ("To", "Reply-To", "Message-ID", "Subject")]
    assert headers == ["Ada <ada@a.example>", "help@shop.example", message_id, "Thanks"]
    assert b"b@a.example" not in mail.data


async def test_text_arrives_as_written_and_html_is_escaped(smtp):
    note = "<b>Zoë</b> & co\n.\n..\nQUIT " + "x" * 2000
    await call(email(smtp.url, html="<p>{note}</p>"), ORDER | {"note": note})
    [mail] = smtp.mails
    assert mail.message.get_body("plain").get_content().splitlines() == note.splitlines()
    assert mail.message.get_body("html").get_content().startswith("<p>&lt;b&gt;Zoë&lt;/b&gt; &amp; co")
    assert mail.message["Subject"] == " ".join(note.split())
    assert mail.data.isascii() and max(map(len, mail.data.splitlines())) <= 998


@pytest.mark.parametrize(
    "text",
    [
        "x\r\nBcc: other@a.example",
        "x\u2028Bcc: other@a.example",
        "=?utf-8?q?x=0D=0ABcc:_other@a.example?=",
        'x" <other@a.example>, "y',
        "other@a.example, Lovelace\\",
        "Zoë, other@a.example",
    ],
)
async def test_a_name_or_subject_adds_no_header_and_no_recipient(smtp, text):
    await call(email(smtp.url), ORDER | {"name": text, "note": text})
    [mail] = smtp.mails
    assert mail.recipients == [address.addr_spec for address in mail.message["To"].addresses] == [ORDER["email"]]
    assert "Bcc" not in mail.message
    assert mail.message["Subject"] == " ".join(text.split())


@pytest.mark.parametrize(
    "address",
    [
        "a@a.example, b@a.example",
        "a@a.example\r\nDATA",
        "a@a\u2474.example",
        "a@a.example> <b@a.example",
        "a",
        "",
        None,
        ["a@a.b"],
    ],
)
async def test_a_value_that_is_not_one_address_is_rejected_unsent(smtp, address):
    with pytest.raises(Reject, match="to: "):
        await call(email(smtp.url), ORDER | {"email": address})
    assert smtp.mails == []


async def test_an_endless_subject_is_rejected_unsent(smtp):
    with pytest.raises(Reject, match="The limit is 4000"):
        await call(email(smtp.url), ORDER | {"note": "é" * 4001})
    assert smtp.mails == []


async def test_an_international_domain_is_sent_in_ascii(smtp):
    await call(email(smtp.url), ORDER | {"email": " o'hara+1@straße.example "})
    assert smtp.mails[0].recipients == ["o'hara+1@xn--strae-oqa.example"]


@pytest.mark.parametrize(
    ("stage", "reply", "ended"),
    [
        *[(stage, "451 later", "retry") for stage in ("MAIL", "RCPT", "DATA", "END")],
        *[(stage, "550 never", "reject") for stage in ("MAIL", "RCPT", "DATA", "END")],
        *[(stage, "drop", "retry") for stage in ("MAIL", "RCPT", "DATA")],
        ("DATA", "hang", "retry"),
        ("MAIL", "530 log in first", "unavailable"),
        ("END", "drop", "unknown"),
        ("END", "hang", "unknown"),
        ("END", "nonsense", "unknown"),
        *[("QUIT", reply, "done") for reply in ("drop", "hang", "500 no")],
    ],
)
async def test_each_fault_ends_as_what_is_known(smtp, stage, reply, ended):
    smtp.replies[stage] = reply
    assert await ending(call(email(smtp.url), ORDER, timeout=HANG if reply == "hang" else 10)) == ended
    assert len(smtp.mails) == (ended == "done")


async def test_a_reply_lost_after_the_mail_was_taken_is_unknown(smtp):
    smtp.drop_after_accepting = lambda mail: True
    assert await ending(call(email(smtp.url), ORDER)) == "unknown"
    assert len(smtp.mails) == 1


async def test_a_server_that_is_down_is_unavailable_until_it_is_back(smtp):
    smtp.stop()
    assert await ending(call(email(smtp.url), ORDER)) == "unavailable"
    smtp.start()
    await call(email(smtp.url), ORDER)
    assert len(smtp.mails) == 1


async def test_refused_recipients_are_reported_and_the_others_get_the_mail(smtp):
    step = email(smtp.url, cc="gone@a.example")
    smtp.replies["gone@a.example"] = "550 no such user"
    result = await call(step, ORDER)
    assert (result["accepted"], result["refused"]) == (
        ["ada@a.example"],
        {"gone@a.example": "550 no such user"},
    )
    smtp.replies["ada@a.example"] = "452 full"
    assert await ending(call(step, ORDER)) == "retry"
    assert [mail.recipients for mail in smtp.mails] == [["ada@a.example"]]


@pytest.mark.parametrize("option", ["tls_context", "implicit_tls"])
async def test_credentials_go_over_tls(tls, remote, option):
    logins = []
    with guarded(logins, **{option: tls}) as server:
        await call(email(login(server)), ORDER)
        with pytest.raises(Unavailable, match="535") as raised:
            await call(email(login(server, "wrong-one")), ORDER)
    assert [mail.encrypted for mail in server.mails] == [True]
    assert logins[0] == b"pass/word"
    assert "wrong-one" not in str(raised.value)


async def test_credentials_never_go_in_clear_to_another_host(remote):
    logins = []
    with guarded(logins) as server, pytest.raises(Unavailable, match="STARTTLS"):
        await call(email(login(server)), ORDER)
    assert logins == server.mails == []
    with pytest.raises(ConfigError, match="in clear"):
        email(login(server), starttls=False)


async def test_credentials_may_go_in_clear_on_loopback():
    with guarded(logins := []) as server:
        await call(email(login(server)), ORDER)
    assert logins == [b"pass/word"]


async def test_credentials_do_not_go_to_a_server_with_an_untrusted_certificate(tls, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    with guarded(logins := [], tls_context=tls) as server, pytest.raises(Unavailable, match="certificate"):
        await call(email(login(server)), ORDER)
    assert logins == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "127.0.0.1:25"}, "url: write it as"),
        ({"url": "smtp://me:pass/word@127.0.0.1"}, "%2F"),
        ({"to": "a@a.example, b@a.example"}, "go in a list"),
        ({"to": "customer.email"}, "{customer.email}"),
        ({"to": []}, "at least one"),
        ({"html": "p { color"}, "plain brace"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ConfigError, match=message):
        email(**options)


def test_a_preview_has_no_password():
    preview = email("smtp://me:pass-word@127.0.0.1").preview(event(ORDER))
    assert preview == "would email 'Thanks' to ada@a.example through 127.0.0.1:587"
