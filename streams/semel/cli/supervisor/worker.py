"""A worker under a supervisor, which starts it as `python -m semel.cli.supervisor.worker NUMBER DESCRIPTOR`."""

import asyncio
import dataclasses
import os
import signal
import socket
import sys
import threading
import traceback
from contextlib import suppress

from semel.cli import logs
from semel.cli.run import log_outcomes, runner
from semel.cli.supervisor.link import (
    BEAT,
    Answer,
    Beat,
    Failure,
    Message,
    Orders,
    Question,
    Rest,
    Scrape,
    framed,
    read_orders,
)
from semel.config import load
from semel.core.errors import ConfigError, SemelError
from semel.core.secrets import scrub
from semel.kafka import running
from semel.kafka.app import App
from semel.kafka.connection import address
from semel.web.monitor import Monitor


class _Line:
    """To the supervisor, from any thread. A write waits for it to read, as one to stderr would."""

    def __init__(self, descriptor: int) -> None:
        self.socket = socket.socket(fileno=descriptor)
        self.socket.set_inheritable(False)
        self._turn = threading.Lock()
        self._pid = os.getpid()

    def send(self, message: Message) -> None:
        data = framed(message)
        with self._turn, suppress(ConnectionError):  # the supervisor has gone, and this is about to be killed
            self.socket.sendall(data)

    def log(self, text: str) -> None:
        if os.getpid() == self._pid:
            self.send(text)
        else:  # a step has forked, and the lock does not reach that far
            sys.stderr.write(text)


class _Supervised:
    """It has this for a door, where a lone worker has its port."""

    def __init__(self, app: App, orders: Orders, line: _Line) -> None:
        self._app = app
        self._orders = orders
        self._line = line
        self._monitor = Monitor(app, orders.patience)
        self._answering: dict[Question, asyncio.Task[None]] = {}

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_reader(self._line.socket, self._hear)
        self._line.socket.setblocking(True)  # uvloop has just changed that
        beating = asyncio.create_task(self._beat())
        try:
            await running.run(self._app, self, interruptible=False)
        finally:
            loop.remove_reader(self._line.socket)
            beating.cancel()

    async def serve(self) -> None:
        await self._monitor.watch(census=self._orders.metrics)

    async def finish(self, timeout: float) -> None:
        for question, task in self._answering.items():
            if question is not Question.SCRAPE:  # the others use Kafka, whose connections are about to close
                task.cancel()

    async def _beat(self) -> None:
        health = self._monitor.health
        while True:
            worker = self._app.engine.worker
            partitions = {name: each.layout.partitions for name, each in worker.runners.items()} if worker else None
            self._line.send(Beat(health.unready, " ".join(health.stuck), partitions))
            await asyncio.sleep(BEAT)

    def _hear(self) -> None:
        questions = b""
        with suppress(ConnectionError):
            questions = self._line.socket.recv(len(Question))
        if not questions:  # the supervisor has gone, and so has the watchdog, or this would be dead
            os.killpg(0, signal.SIGKILL)
        engine = self._app.engine
        for question in map(Question, questions):
            if question is Question.SCRAPE or not engine.leaving:
                self._answering[question] = asyncio.create_task(engine.guard(self._answer(question)))

    async def _answer(self, question: Question) -> None:
        engine = self._app.engine
        value: Scrape | Rest | None = None
        if question is Question.SCRAPE:
            value = Scrape(*self._share(), await self._monitor.scrape())
        elif question is Question.IDLE and engine.worker and await engine.worker.is_idle():
            value = Rest(*self._share(), sum(sum(each.outcomes.values()) for each in engine.worker.runners.values()))
        elif question is Question.NOTIFY and engine.notifier:
            await engine.notifier.flush()
        self._line.send(Answer(question, value))

    def _share(self) -> tuple[int, set[tuple[str, int]]]:
        worker = self._app.engine.worker
        runners = worker.runners if worker else {}
        owned = {(name, number) for name, each in runners.items() for number in each.owned}
        return self._app.engine.generation, owned


def _work(number: int, orders: Orders, line: _Line) -> None:
    app = load(orders.app)
    # By its address, an embedded broker is the supervisor's alone to start and stop.
    app.settings = dataclasses.replace(app.settings, broker=address(app.settings))
    app.grace = orders.grace
    app.engine.take_seat(number, orders.workers)
    try:
        runner(orders.loop)(_Supervised(app, orders, line).run())
    finally:
        log_outcomes(app)


def main(number: int, descriptor: int) -> None:
    # Where every process is sent SIGINT, the supervisor alone counts them. SIG_IGN would pass to a step's programs.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # a step prints from the terminal's background
    line = _Line(descriptor)
    with line.socket.makefile("rb") as stream:  # no question comes before the first beat, so it reads none ahead
        orders = read_orders(stream)
    logs.start(verbose=orders.verbose, handler=logs.relayed(line.log, number, as_json=orders.as_json))
    try:
        _work(number, orders, line)
    except Exception as error:
        text = str(error) if isinstance(error, SemelError) else traceback.format_exc().strip()
        line.send(Failure(scrub(text), isinstance(error, ConfigError)))
        sys.exit(1)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
