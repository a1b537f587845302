"""Loopback ports for a server that stops and comes back."""

import random
import socket

HOST = "127.0.0.1"

# Below the range from which systems give ports to outgoing connections. One of those could otherwise
# take the port while the server is down; even a client that keeps trying it can end up connected to itself.
_QUIET = range(20000, 32768)


def is_free(port: int) -> bool:
    """Whether a server could listen on `port` now."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def free_port(*, besides: int | None = None) -> int:
    """A port on which nothing listens now."""
    choose = random.SystemRandom().choice  # Processes that seeded `random` alike must not choose alike.
    while True:
        port = choose(_QUIET)
        if port != besides and is_free(port):
            return port
