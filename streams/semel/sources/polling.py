"""What polling sources share. They work on one worker at a time, and no failure ends them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence

from semel.core.audit import printable
from semel.core.durations import Duration, seconds
from semel.core.errors import ConfigError, Invalid, SemelError
from semel.core.http import TooLarge
from semel.core.secrets import scrub
from semel.pipeline.source import Feed
from semel.sources.publisher import Publisher, Unread

logger = logging.getLogger("semel")

#: Does a round of work, and returns the seconds until the next.
Round = Callable[[], Awaitable[float]]

_GLANCE = 0.2
#: How long the other partitions may take to be taken over before that is worth a warning.
_TAKEOVER = 30.0


class Outage:
    """Says once that a source does not work, and once that it works again."""

    def __init__(self, feed: Feed, origin: str | None = None) -> None:
        self._name = feed.pipeline.name
        self._origin = f"{origin}: " if origin else ""
        self._said: set[type] = set()

    def report(self, error: Exception) -> None:
        if type(error) not in self._said:
            self._said.add(type(error))
            cause = str(error) if isinstance(error, SemelError) else f"{type(error).__name__}: {error}"
            warn(self._name, f"{self._origin}{cause.rstrip('.')}. Trying again.")

    def over(self) -> None:
        if self._said:
            self._said.clear()
            logger.info('The source of pipeline "%s": %sit works again.', self._name, self._origin)


class Repeater:
    """Publishes what each poll finds. An invalid event is sent once, or each poll would add a dead letter."""

    def __init__(self, feed: Feed) -> None:
        self._name = feed.pipeline.name
        self._publisher = Publisher(feed.settings, feed.pipeline, feed.log)
        self._invalid: set[int] = set()
        self._said = False

    async def send(self, values: Sequence[bytes]) -> None:
        publisher, records, invalid = self._publisher, [], set()
        if values:
            await publisher.ready()
        for value in values:
            try:
                records.append(publisher.record(value, strict=True))
            except TooLarge as error:
                if not self._said:
                    self._said = True
                    warn(self._name, f"an event is left where it is, and so are others as large: {error}")
            except Invalid:
                invalid.add(hash(value))
                if hash(value) not in self._invalid:
                    records.append(publisher.record(value))
        await publisher.send(records)
        self._invalid = invalid


def patience(every: float, timeout: Duration | None) -> float:
    """How long a poll may take."""
    return min(30, max(5, every)) if timeout is None else seconds(timeout, "timeout")


def warn(pipeline: str, text: str) -> None:
    logger.warning('The source of pipeline "%s": %s', pipeline, printable(scrub(text)))


async def while_leading(feed: Feed, begin: Callable[[], Round], retry: float) -> None:
    """Do rounds while this worker leads. Each time it comes to lead it begins afresh: another may have led since."""
    outage, time = Outage(feed), asyncio.get_running_loop().time
    source = feed.pipeline.source
    assert source is not None
    publisher = Publisher(feed.settings, feed.pipeline, feed.log)
    while True:
        source.owes_poll = True
        while not feed.leads():
            await asyncio.sleep(_GLANCE)
        do_round, overdue = begin(), time() + _TAKEOVER
        while feed.leads():
            try:
                await publisher.ready()
                pause = await do_round()
                outage.over()
            except Unread as error:
                if time() >= overdue:
                    outage.report(error)
                await asyncio.sleep(_GLANCE)
                continue
            except ConfigError:
                raise
            except Exception as error:  # nothing that an origin sends may stop a worker
                outage.report(error)
                pause = retry
            source.owes_poll = False
            due = time() + pause
            while feed.leads() and (left := due - time()) > 0:
                await asyncio.sleep(min(left, 1))
