"""Loopback ports that no other test takes, even while their server is down or has yet to start."""

import itertools
import os
import random

from semel.broker.ports import is_free

# Below those from which an embedded broker chooses. Each of xdist's processes has its share.
_FIRST = 10_000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_SHARE = range(_FIRST, 20_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)))
_ports = itertools.cycle(random.SystemRandom().sample(_SHARE, len(_SHARE)))


def free_port():
    """One on which nothing listens. It comes up again only after all the others."""
    return next(filter(is_free, _ports))
