import pytest

from tests.claims.rig import Rig


@pytest.fixture
def rig(kafka, name, receiver, workers):
    return Rig(kafka, name, receiver, workers)
