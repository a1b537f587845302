import gc

import pytest

from semel.core.settings import Settings
from semel.kafka.connection import connect
from tests.kafka.shop import Shop


@pytest.fixture
def shop(kafka, name, tmp_path, workers):
    thresholds = gc.get_threshold()
    yield Shop(kafka, name, tmp_path, workers)
    gc.unfreeze()  # A worker tunes the collector for its whole process.
    gc.set_threshold(*thresholds)


@pytest.fixture
async def log(broker, name):
    async with connect(Settings(name, broker.address)) as log:
        yield log
