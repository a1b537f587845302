"""Where the effects land. Each receiver keeps its own account of them."""

import asyncio

import psycopg
from aiohttp import web

from tests.chaos.load import Event
from tests.chaos.verdict import Effects
from tests.support.receiver import Receiver
from tests.support.smtp import SmtpReceiver

_SCHEMA = """
CREATE TABLE latest (lane int PRIMARY KEY, number int);
CREATE TABLE totals (lane int PRIMARY KEY, total int);
CREATE TABLE upserts (arrival serial, lane int, number int);
CREATE TABLE increments (arrival serial, lane int, number int);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN INSERT INTO upserts (lane, number) VALUES (NEW.lane, NEW.number); RETURN NULL; END $$;
CREATE TRIGGER noted AFTER INSERT OR UPDATE ON latest FOR EACH ROW EXECUTE FUNCTION note();
"""


class Losses:
    """Replies to lose after their effects."""

    def __init__(self):
        self.due = 0
        self.count = 0

    def take(self, *_):
        if self.due <= 0:
            return False
        self.due -= 1
        self.count += 1
        return True


class Mailbox(SmtpReceiver):
    def __init__(self):
        super().__init__()
        self.taken = []
        self.losses = Losses()

    async def handle_DATA(self, server, session, envelope):
        await asyncio.sleep(0.05)  # Both pauses give a crash time to fall on either side of the effect.
        reply = await super().handle_DATA(server, session, envelope)
        self.taken.append(Event.parse(self.mails.pop().message["Subject"]))
        if self.losses.take():
            await server.drop()
        await asyncio.sleep(0.1)
        return reply


class Api(Receiver):
    """Honours `Semel-Version` on a PUT and `Idempotency-Key` on a POST, and answers `verify` from the mailbox."""

    def __init__(self, mailbox):
        super().__init__()
        self.respond = self._respond
        self.puts, self.charges, self.documents = [], [], {}
        self.repeated_charges = 0
        self.losses = {"PUT": Losses(), "POST": Losses()}
        self._mailbox = mailbox
        self._keys = set()

    async def _respond(self, request):
        self.requests.clear()
        if request.method == "GET":
            event = Event.parse(request.path.removeprefix("/mail/"))
            # "Cannot tell" for half of the lanes leaves those to the operator.
            return web.json_response(None if event.lane % 2 else event in self._mailbox.taken)
        event = Event.parse(request.json["id"])
        if request.method == "PUT":
            self.puts.append(event)
            if int(request.headers["Semel-Version"]) < self.documents.get(event.lane, 0):
                return web.Response(status=412)
            self.documents[event.lane] = event.number
        elif (key := request.headers["Idempotency-Key"]) in self._keys:
            self.repeated_charges += 1
        else:
            self._keys.add(key)
            self.charges.append(event)
        return request.drop() if self.losses[request.method].take() else web.Response()


def create_tables(url):
    with psycopg.connect(url) as connection:
        connection.execute(_SCHEMA)


def collect(url, api, mailbox):
    with psycopg.connect(url) as connection:
        upserts, increments = (
            [Event(*row) for row in connection.execute(f"SELECT lane, number FROM {table} ORDER BY arrival")]
            for table in ("upserts", "increments")
        )
        rows, totals = (dict(connection.execute(f"TABLE {table}").fetchall()) for table in ("latest", "totals"))
    return Effects(upserts, increments, api.puts, api.charges, mailbox.taken, rows, totals, api.documents)
