import pytest

from tests.chaos.faults import KINDS
from tests.chaos.run import Run


@pytest.mark.timeout(400)
def test_one_fault_of_each_kind_loses_doubles_and_reorders_nothing(tmp_path):
    report = Run(tmp_path, seed=1, fault_count=len(KINDS), deliveries=3000)()
    print(report)
    assert not report.breaches, f"The logs are in {tmp_path}."
    assert report.figures["  repeated under the same key"]
    assert report.figures["  in doubt for a time"]
