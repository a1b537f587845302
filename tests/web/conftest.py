import pytest


@pytest.fixture
def start(workers, broker, name):
    """Start a worker of tests/web/app.py."""

    def start(*args, **env):
        return workers("tests.web.app:app", *args, env={"NAME": name, "BROKER": broker.address} | env)

    return start
