"""A worker takes seconds to start, so cases that can share its runs are pipelines of one app: `module_rig`."""

import pytest

from tests.faults.rig import Rig


@pytest.fixture
def rig(kafka, tmp_path):
    with Rig(kafka, tmp_path) as made:
        yield made


@pytest.fixture(scope="module")
def module_rig(kafka, tmp_path_factory):
    with Rig(kafka, tmp_path_factory.mktemp("app")) as made:
        yield made
