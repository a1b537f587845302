"""One life of a worker, as its supervisor sees it."""

import asyncio
import math
import signal
import socket
import sys
from contextlib import suppress
from typing import Any

from semel.broker.tether import TetheredGroup
from semel.cli.supervisor.link import BEAT, Answer, Beat, Failure, Orders, Question, framed, messages

#: After this long without a beat it is not ready, and is asked nothing.
SILENCE = 5.0
#: Beyond its grace, a worker's own stop gives up on Faust within this time.
_SLOWEST_STOP = 100.0
_NO_BEAT = Beat()


class Child:
    def __init__(self, number: int, orders: Orders, limit: float, start_time: float = math.inf) -> None:
        """It is killed if it sends no beat for `limit` seconds, or for `start_time` more while it starts."""
        self.number = number
        self._orders = orders
        self._limit = limit
        self._start_time = start_time
        self._group: TetheredGroup | None = None
        self._writer: asyncio.StreamWriter | None = None
        self._asked: dict[Question, asyncio.Future[Any]] = {}
        # These count the supervisor's own rounds, so that no stall of its own is held against a worker.
        self._silent = self._stuck_for = 0.0
        self._stopping = False
        self.beat = _NO_BEAT
        self.failure: Failure | None = None
        #: Why the supervisor has given it up, if it has.
        self.stuck = ""
        #: When it was first ready.
        self.ready_at: float | None = None

    @property
    def unready(self) -> str | None:
        if self._group is None:
            return "It is starting."
        return self.beat.unready or ("It does not answer." if self._silent > SILENCE else None)

    async def live(self) -> str | None:
        """Run it to its end. Returns how it ended, or None if by a stop. Cancelling this kills it."""
        try:
            ours = self._spawn()
        except OSError as error:
            return f"could not be started: {error.strerror}."
        assert self._group is not None
        group, process = self._group, self._group.process
        try:
            reader, self._writer = await asyncio.open_connection(sock=ours)
            self._writer.write(framed(self._orders))
            hearing = asyncio.create_task(self._hear(reader))
            # What it has forked may keep the socket open, so the end of that is only a hint.
            while process.poll() is None and not hearing.done():
                await asyncio.wait([hearing], timeout=BEAT)
                self._judge(BEAT)
            while process.poll() is None:
                await asyncio.sleep(BEAT / 25)
                self._judge(BEAT / 25)
            group.close()
            await asyncio.wait([hearing], timeout=SILENCE)  # for its last words
        finally:
            self._group = None
            group.close()
            process.wait()
            (self._writer or ours).close()
            while self._asked:
                self._asked.popitem()[1].set_result(None)
        return self._ending(process.returncode)

    def stop(self) -> None:
        if self._group is not None and not self._stopping:
            self._stopping = True
            self._silent, self._limit = 0, self._orders.grace + SILENCE
            self._group.process.terminate()
            self._group.process.send_signal(signal.SIGCONT)

    async def ask(self, question: Question) -> Any:
        """None if it is silent, or ends first. Those who ask at one time share an answer, so none pile up."""
        if self._group is None or self._writer is None or self._silent > SILENCE or self.beat is _NO_BEAT:
            return None
        if question not in self._asked:
            self._asked[question] = asyncio.get_running_loop().create_future()
            self._writer.write(bytes([question]))
        return await asyncio.shield(self._asked[question])

    def _spawn(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        # With -P, a folder called semel in the working directory is not taken for the package.
        command = [sys.executable, "-P", "-m", "semel.cli.supervisor.worker", str(self.number), str(theirs.fileno())]
        with theirs:
            try:
                self._group = TetheredGroup(
                    command, pass_fds=[theirs.fileno()], cwd=self._orders.directory, env=self._orders.environment
                )
            except OSError:
                ours.close()
                raise
        return ours

    async def _hear(self, reader: asyncio.StreamReader) -> None:
        async for message in messages(reader):
            match message:
                case str():
                    with suppress(OSError, ValueError):  # as `logging` does with a stream that has closed
                        print(message, end="", file=sys.stderr, flush=True)
                case Answer(question, value) if question in self._asked:
                    self._asked.pop(question).set_result(value)
                case Failure():
                    self.failure = message
                case Beat():
                    self.beat, self._silent = message, 0
                    if self.ready_at is None and message.unready is None:
                        self.ready_at = asyncio.get_running_loop().time()

    def _judge(self, seconds: float) -> None:
        """Do for it what a liveness probe does for a lone worker."""
        assert self._group is not None
        self._silent += seconds
        self._stuck_for += seconds if self.stuck else 0
        limit = self._limit + (0 if self._stopping or self.beat.partitions is not None else self._start_time)
        if self._silent > limit:
            self.stuck = self.stuck or f"Its event loop has not run for {limit:.0f} s."
            self._group.process.kill()
        elif self._stuck_for > self._orders.grace + _SLOWEST_STOP:
            self._group.process.kill()
        elif self.beat.stuck and not self._stopping:
            self.stuck = self.beat.stuck
            self.stop()

    def _ending(self, code: int) -> str | None:
        if self.failure:
            return "failed."  # the port shows this, and an error may quote an event
        if self.stuck:
            return f"was stuck, and has been {'killed' if code == -signal.SIGKILL else 'stopped'}. {self.stuck}"
        if code in (0, -signal.SIGTERM):  # until it handles the signal, it has no call to finish
            return None
        if code > 0:
            return f"exited with {code}."
        hint = " If no person did that, it may have run out of memory." if code == -signal.SIGKILL else ""
        return f"was killed by signal {-code} ({signal.strsignal(-code)}).{hint}"
