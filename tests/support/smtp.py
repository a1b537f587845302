"""An SMTP server that records the mail it accepts, so that effects are counted where they land."""

import asyncio
import time
from dataclasses import dataclass
from email import message_from_bytes, policy

from aiosmtpd.smtp import SMTP

from semel.broker.ports import HOST
from tests.support.ports import free_port
from tests.support.threaded import ThreadedServer


@dataclass(slots=True)
class Mail:
    sender: str
    recipients: list[str]
    data: bytes
    at: float  # By `time.time()`.
    encrypted: bool

    @property
    def message(self):
        return message_from_bytes(self.data, policy=policy.default)


class SmtpReceiver(ThreadedServer):
    """`with SmtpReceiver() as smtp:` serves `smtp.url` from a thread, and adds what it accepts to `mails`.

    A test may set:
    - `drop_after_accepting`, a function of a `Mail`. If it is true, the mail is kept and the reply is lost.
    - `replies`, from "MAIL", "RCPT", one recipient, "DATA", "END" (of the data) or "QUIT" to the line to
      answer with. "drop" closes the connection instead, and "hang" never answers. No mail is kept then,
      unless the fault comes at QUIT.

    `implicit_tls` is an `SSLContext` for smtps. Other options go to aiosmtpd's `SMTP`.
    """

    def __init__(self, implicit_tls=None, **options):
        self.port = free_port()
        self.url = f"{'smtps' if implicit_tls else 'smtp'}://{HOST}:{self.port}"
        self.mails: list[Mail] = []
        self.replies: dict[str, str] = {}
        self.drop_after_accepting = lambda mail: False
        self._implicit_tls = implicit_tls
        self._options = options
        self._connections = set()

    async def _open(self):
        self._listener = await self._loop.create_server(
            lambda: _Session(self, hostname="receiver", **self._options),
            HOST,
            self.port,
            ssl=self._implicit_tls,
            backlog=1024,
        )

    async def _close(self):
        self._listener.close()
        await asyncio.sleep(0)  # Connections that were just accepted join the set.
        for transport in list(self._connections):
            transport.abort()

    async def handle_DATA(self, server, session, envelope):
        if reply := await server.fault("END"):
            return reply
        encrypted = server.transport.get_extra_info("ssl_object") is not None
        mail = Mail(envelope.mail_from, envelope.rcpt_tos, envelope.content, time.time(), encrypted)
        self.mails.append(mail)
        if self.drop_after_accepting(mail):
            await server.drop()
        return "250 OK"


class _Session(SMTP):
    def connection_made(self, transport):
        super().connection_made(transport)
        if not hasattr(self, "_socket"):  # STARTTLS calls this a second time.
            self._socket = transport
            self.event_handler._connections.add(transport)

    def connection_lost(self, error):
        self.event_handler._connections.discard(self._socket)
        super().connection_lost(error)

    async def drop(self):
        self.transport.abort()
        await asyncio.Future()  # Losing the connection cancels this.

    async def fault(self, *names):
        replies = self.event_handler.replies
        reply = next((replies[name] for name in names if name in replies), None)
        if reply == "drop":
            await self.drop()
        if reply == "hang":
            await asyncio.Future()
        return reply

    async def _answer(self, usual, argument, *names):
        reply = await self.fault(*names)
        await (self.push(reply) if reply else usual(argument))

    async def smtp_MAIL(self, arg):
        await self._answer(super().smtp_MAIL, arg, "MAIL")

    async def smtp_RCPT(self, arg):
        await self._answer(super().smtp_RCPT, arg, arg.partition("<")[2].rstrip(">"), "RCPT")

    async def smtp_DATA(self, arg):
        await self._answer(super().smtp_DATA, arg, "DATA")

    async def smtp_QUIT(self, arg):
        await self._answer(super().smtp_QUIT, arg, "QUIT")
