import pytest

from tests.security.secured import Secured


@pytest.fixture(scope="session")
def secured(tmp_path_factory):
    server = Secured(tmp_path_factory.mktemp("secured"))
    server.start()
    yield server
    server.broker.kill()
