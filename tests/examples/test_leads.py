"""config/leads.toml, run as it is."""

from urllib.parse import urlencode
from urllib.request import Request, urlopen

from aiohttp import web

from semel.broker.ports import HOST
from tests.support.ports import free_port
from tests.support.smtp import SmtpReceiver
from tests.support.waiting import until
from tests.support.workers import ROOT


def test_sales_hears_once_of_each_person_day_and_type(kafka, name, receiver, workers):
    port = free_port()

    def accepted(form):
        request = Request(f"http://{HOST}:{port}/hooks/leads", urlencode(form).encode())
        request.add_header("Authorization", "Bearer a-token-for-tests")
        try:
            with urlopen(request, timeout=10):
                return True
        except OSError:
            assert worker.running
            return False

    def submit(email, at, type="demo"):
        for spelling in (email, email.upper(), f" {email} "):
            form = {"email": spelling, "submitted_at": at, "type": type, "name": "A. Person"}
            until(lambda form=form: accepted(form))

    def count(outcome):
        return sum(record["outcome"] == outcome for record in kafka.json(f"{name}-audit"))

    async def refuse(request):
        return web.Response(status=400)

    with SmtpReceiver() as smtp:
        env = {"APP_NAME": name, "KAFKA_BROKER": kafka.address, "PARTITIONS": 1, "SESSION_TIMEOUT": "2s"}
        env |= {"WEBHOOK_TOKEN": "a-token-for-tests", "SMTP_URL": smtp.url, "CRM_URL": receiver.url}
        command = ROOT / "config" / "leads.toml", "--port", port

        # The step after the email fails, and then the worker dies.
        accept, receiver.respond = receiver.respond, refuse
        worker = workers(*command, env=env)
        submit("ada@a.example", "2026-03-01T10:00:00Z")
        until(lambda: count("failed"))
        worker.kill()
        receiver.respond, refused = accept, len(receiver.requests)
        worker = workers(*command, env=env)
        submit("ada@a.example", "2026-03-01T22:59:00Z")
        until(lambda: count("completed") == 1)
        assert len(smtp.mails) == 1

        # The mail server takes one message and its answer is lost.
        smtp.drop_after_accepting = lambda mail: b"bob@" in mail.data
        submit("bob@b.example", "2026-03-01T10:00:00Z")
        submit("ada@a.example", "2026-03-01T10:00:00Z", "quote")
        submit("ada@a.example", "2026-03-01T23:00:00Z")  # the next day in Berlin
        submit("bob@b.example", "2026-03-01T11:00:00Z")
        last = kafka.bounds(f"{name}-leads")[1] - 1
        until(lambda: any(each.get("source", {}).get("offset") == last for each in kafka.json(f"{name}-audit")))
        until(lambda: (count("completed"), count("in_doubt")) == (3, 1))

    assert sorted(mail.message["Subject"] for mail in smtp.mails) == [
        "New demo lead: ada@a.example",
        "New demo lead: ada@a.example",
        "New demo lead: bob@b.example",
        "New quote lead: ada@a.example",
    ]
    assert {request.path for request in receiver.requests[refused:]} == {
        f"/leads/ada%40a.example/{lead}" for lead in ("2026-03-01/demo", "2026-03-01/quote", "2026-03-02/demo")
    }
