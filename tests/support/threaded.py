"""A server that a test can stop and start, on an event loop of its own."""

import asyncio
import threading


class ThreadedServer:
    """A subclass listens in `_open`, and in `_close` ends its connections."""

    _thread = None

    def start(self):
        """Listen, on the same port as before. Does nothing if it does."""
        if self._thread:
            return
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name=type(self).__name__, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._open(), self._loop).result()

    def stop(self):
        """Refuse new connections and cut the open ones, answered or not."""
        if not self._thread:
            return
        asyncio.run_coroutine_threadsafe(self._end(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._thread = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    async def _end(self):
        await self._close()
        handlers = asyncio.all_tasks() - {asyncio.current_task()}
        for handler in handlers:
            handler.cancel()
        await asyncio.gather(*handlers, return_exceptions=True)
