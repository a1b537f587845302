"""Ask a database a question whose answer is true or false."""

import asyncio
import threading
from concurrent.futures import Future

from semel.clients.databases import DatabaseUrl
from semel.clients.queries import queries_on
from semel.clients.queries.rows import Query
from semel.core.durations import spoken
from semel.core.errors import SemelError
from semel.core.json import loads

#: Not "on" and "off", which could be said of a pause as well as of the steps.
_MEANINGS = dict.fromkeys((1, "1", "true", "t"), True) | dict.fromkeys((0, "0", "false", "f"), False)


class Flag:
    """Each reading has a connection of its own, so none goes on asking a server that a failover has left behind."""

    def __init__(self, url: DatabaseUrl, query: str, timeout: float) -> None:
        self._url = url
        self._text = query
        self._timeout = timeout
        self._queries = queries_on(url)
        self._timeouts = 0
        self._late_one: tuple[threading.Thread, Query] | None = None

    async def read(self) -> bool:
        """Raises a `SemelError` unless the answer is plain and in time.

        A connect cannot be interrupted. So it holds up neither the loop's own threads nor the exit, and only one hangs.
        """
        if self._late_one is not None and self._late_one[0].is_alive():
            self._late_one[1].interrupt()  # it may have connected since
            raise self._late()
        query, answer = self._new_query(), Future[bool]()

        def ask() -> None:
            try:
                answer.set_result(self._ask(query))
            except Exception as error:
                answer.set_exception(error)

        answer.set_running_or_notify_cancel()
        (thread := threading.Thread(target=ask, name="semel-query", daemon=True)).start()
        try:
            async with asyncio.timeout(self._timeout):
                return await asyncio.wrap_future(answer)
        except TimeoutError:
            # A host that is silent would use up every reading's time, so the next one goes first.
            self._late_one, self._timeouts = (thread, query), self._timeouts + 1
            self._queries = queries_on(self._url, self._timeouts)
            raise self._late() from None
        finally:
            query.interrupt()

    def read_blocking(self) -> bool:
        return self._ask(self._new_query())

    def _new_query(self) -> Query:
        return self._queries(self._text, 1, self._timeout)

    def _ask(self, query: Query) -> bool:
        try:
            rows, more = query.run()
        except TimeoutError:
            raise self._late() from None
        if not rows:
            raise SemelError("the query gave no row. Insert the row, or write SELECT EXISTS (...)")
        if more:
            raise SemelError("the query gave several rows. Choose one with WHERE, or write SELECT EXISTS (...)")
        value, *others = loads(rows[0]).values() or [None]
        if others:
            raise SemelError(f"the query gave {1 + len(others)} columns. Select one, or join them with OR")
        if value is None:
            raise SemelError("the query gave NULL. Set the value, or say what NULL means with COALESCE")
        value = value.lower() if isinstance(value, str) else value
        if not isinstance(value, str | int | float) or value not in _MEANINGS:  # it is not shown: it may be anything
            raise SemelError("the query gave neither true, false, 1 nor 0. Compare the value, as in state = 'paused'")
        return _MEANINGS[value]

    def _late(self) -> SemelError:
        fix = "If that is usual, make it quicker, or raise `every`, which gives it up to 30s"
        return SemelError(f"the query had no answer within {spoken(self._timeout)}. {fix}")
