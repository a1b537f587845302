"""An HTTP server that notes when each order arrives, and does as little else as it can: HOST PORT DELAY."""

import asyncio
import json
import re
import sys
import time

_LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")
_DONE = b"HTTP/1.1 204 No Content\r\n\r\n"

arrivals: list[tuple[int, float]] = []


class Connection(asyncio.Protocol):
    def __init__(self, delay: float) -> None:
        self._delay = delay
        self._data = b""

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._data += data
        head, blank, body = self._data.partition(b"\r\n\r\n")
        length = _LENGTH.search(head)
        if not blank or (length and len(body) < int(length[1])):
            return
        self._data = b""  # no client here sends a request before the last one's answer
        method, path, _ = head.split(b" ", 2)
        if method == b"GET":
            report = json.dumps(len(arrivals) if path == b"/count" else arrivals).encode()
            self._transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(report), report))
        else:
            arrivals.append((int(path.rpartition(b"/")[2]), time.time()))
            asyncio.get_running_loop().call_later(self._delay, self._transport.write, _DONE)


async def serve(host: str, port: int, delay: float) -> None:
    server = await asyncio.get_running_loop().create_server(lambda: Connection(delay), host, port, backlog=2048)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1], int(sys.argv[2]), float(sys.argv[3])))
