"""Send a worker's reports on its claims to the control topic, until Kafka has taken them."""

import asyncio
import logging
from collections.abc import Iterable

from semel.core.commands import Command
from semel.core.errors import SemelError
from semel.log import Log, Outgoing, TopicPartition
from semel.log.trouble import Trouble
from semel.waiting import set_within

logger = logging.getLogger("semel")

_PAUSE, _PATIENCE = 0.25, 2.0


class Reporter:
    def __init__(self, log: Log, control: TopicPartition, trouble: Trouble) -> None:
        self._log = log
        self._control = control
        self._trouble = trouble
        self.unsent: list[Command] = []
        self._work, self._sent = asyncio.Event(), asyncio.Event()
        self._sent.set()

    def add(self, reports: Iterable[Command]) -> None:
        self.unsent += reports
        if self.unsent:
            self._sent.clear()
            self._work.set()

    async def serve(self) -> None:
        while await self._work.wait():
            sending: list[Outgoing] = [(None, report.encode(), ()) for report in self.unsent]
            try:
                await self._log.append({self._control: sending})
            except SemelError as error:  # a missing ACL too: stopping the worker would lose the reports
                self._trouble.report(error)
                await asyncio.sleep(_PAUSE)
            else:
                del self.unsent[: len(sending)]
            if not self.unsent:
                self._work.clear()
                self._sent.set()

    async def settle(self, timeout: float) -> None:
        """Give what is unsent a moment, as the worker may be about to stop."""
        if not await set_within(self._sent, min(timeout, _PATIENCE)):
            logger.warning("The outcomes of %d calls are not reported yet, and may end in doubt.", len(self.unsent))
