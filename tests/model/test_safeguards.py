"""The model is worth something only if it fails when a safeguard is taken out of the engine's own source."""

import inspect
import random
import re
import textwrap

import pytest

from semel.core import json
from semel.core.errors import SemelError
from semel.engine.decode import decoder as screen
from semel.engine.execute.call import Call
from semel.engine.execute.claims import ClaimCaller
from semel.engine.partition import Partition
from semel.engine.schedule.deduplicator import Deduplicator
from semel.engine.schedule.reader import Reader
from semel.engine.task import PartitionTask
from semel.ledger.formats import Entry
from tests.model.test_invariants import STEPS, WEIGHTS, play, play_a_replaced_restore, play_refused_reports
from tests.model.world import Shape

REMOVALS = {
    "the claim": ("7", ClaimCaller, "_first", "await scope.outbox.committed()", "pass"),
    "the fence": (
        "[1-9]",
        Partition,
        "_take_over",
        "transactional_id(self.number)",
        "transactional_id(self.number) + str(id(self))",
    ),
    "awaiting sends": (
        "[36]",
        Reader,
        "_route",
        "await scope.log.append(routed)",
        "scope.start(scope.log.append(routed))",
    ),
    "awaiting the commit": (
        "7",
        PartitionTask,
        "_commit",
        "if records or moved:",
        "confirm()\n    if records or moved:",
    ),
    "the expiry horizon": ("9", Deduplicator, "admit", "if horizon and ", "if False and "),
    "a number's digits": ("12", json, "_plain", "type(value) is ExactFloat", "False"),
    "doubt after Invalid": (
        "13",
        Call,
        "make",
        "del self._job.services",
        "self.error = Reject() if isinstance(self.error, Invalid) else self.error; del self._job.services",
    ),
    "waiting for an outage": ("14", screen, "_invalid", "raise_if_outage(error)", "pass"),
    "storing first names": ("15", Entry, "encode", "if stored_names:", "if False:"),
}


@pytest.mark.parametrize("safeguard", REMOVALS)
@pytest.mark.long
def test_the_model_fails_without(safeguard, monkeypatch):
    invariants, *removal = REMOVALS[safeguard]
    remove(monkeypatch, *removal)
    # Without a safeguard other invariants may break first, so the search goes on to the one that it is for.
    assert any(re.search(rf"\b{invariants}\b[:,]", complaint(seed)) for seed in range(400))


def test_a_replaced_owner_acts_on_a_torn_ledger_unless_it_asks_its_group_after_the_restore(monkeypatch):
    remove(monkeypatch, Partition, "_take_over", "may disagree.\n    await self._confirm()", "")
    with pytest.raises(SemelError, match="half of a ledger is gone"):
        play_a_replaced_restore(monkeypatch)


def test_calls_end_in_doubt_unless_an_owner_reads_its_unsent_reports(monkeypatch):
    remove(monkeypatch, Partition, "_take_over", "reversed(self._reporter.unsent)", "()")
    assert "in_doubt" in play_refused_reports(0, monkeypatch)


def remove(monkeypatch, owner, method, old, new):
    source = textwrap.dedent(inspect.getsource(getattr(owner, method)))
    assert source.count(old) == 1
    made = {}
    exec(source.replace(old, new), vars(inspect.getmodule(owner)), made)
    monkeypatch.setattr(owner, method, made[method])


def complaint(seed):
    chance = random.Random(seed)
    on_failure = chance.choice(["block", "continue"])
    shape = Shape(chance.choice(STEPS), chance.random() < 0.5, on_failure, seed % 2 == 0, seed % 3 == 0)
    script = [(name, chance.randrange(1000)) for name in chance.choices(list(WEIGHTS), list(WEIGHTS.values()), k=50)]
    try:
        play(shape, script, chance.choice([1500, 1 << 20]), seed)
    except AssertionError as error:
        return str(error)
    return ""
