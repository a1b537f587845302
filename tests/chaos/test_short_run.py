import pytest

from tests.chaos.faults import KINDS
from tests.chaos.run import Run
from tests.chaos.terms import SIZES

# Without these, a run would pass and prove little.
MUST_HAPPEN = [
    "  repeated under the same key",
    "  billed again under the same key",
    "  sent behind a Retry in their lane",
    "  skipped by the debounce",
    "results passed on",
    "reruns finished",
    "reruns cancelled",
    "  charges that they had to make",
    "  workers killed during one",
    "mail: in doubt for a time",
    "ship: in doubt for a time",
    *(f"{step}: events told to retry" for step in SIZES),
]


@pytest.mark.timeout(400)
def test_one_fault_of_each_kind_loses_doubles_and_reorders_nothing(tmp_path):
    report = Run(tmp_path, seed=1, fault_count=len(KINDS), deliveries=3000)()
    print(report)
    assert not report.breaches, f"The logs are in {tmp_path}."
    assert [name for name in MUST_HAPPEN if not report.figures[name]] == []
    assert all(report.figures[f"{step}: events in the largest"] > 1 for step in SIZES)
