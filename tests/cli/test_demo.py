import re
from collections import Counter
from dataclasses import replace

import pytest

from semel import SemelError
from semel.cli.demo import report
from semel.cli.demo.tally import Tally
from tests.support.workers import semel

RIGHT = Tally(["a", "b"], 12, Counter(completed=2, duplicate=10), {"charges": Counter("ab")}, 1, 0)


def test_demo_counts_each_effect_once_and_leaves_nothing_behind(tmp_path):
    done = semel("demo", cwd=tmp_path, env={"TMPDIR": tmp_path}, timeout=230)
    assert done.returncode == 0, done.stdout + done.stderr
    counted = {what.strip(): n for what, n in re.findall(r"│([^│\n]+)│ +[\d,]+ │ +([\d,]+) │ ok", done.stdout)}
    assert (counted["Deliveries"], counted["Duplicates dropped"]) == ("6,000", "5,000")
    assert counted["SQLite: increments"] == counted["HTTP: charges"] == "1,000"
    assert "left 0 charges" not in done.stdout
    assert not list(tmp_path.glob("semel-demo-*"))


@pytest.mark.parametrize(
    "wrong",
    [
        {"effects": {"charges": Counter("aab")}},
        {"effects": {"charges": Counter("a")}},
        {"effects": {"charges": Counter("aa")}},
        {"outcomes": Counter(completed=2, duplicate=4)},
        {"replays_after_rewind": 1},
    ],
    ids=["doubled", "lost", "one of each", "not rewound", "called again"],
)
def test_demo_fails_when_the_counts_disagree(wrong, capsys):
    report(RIGHT)
    with pytest.raises(SemelError, match="the counts disagree"):
        report(replace(RIGHT, **wrong))
    assert "WRONG" in capsys.readouterr().out
