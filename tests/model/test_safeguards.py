"""The model is worth something only if it fails when a safeguard is taken out of the engine."""

import asyncio
import itertools
import random
import re

import pytest

from semel.core import json
from semel.core.errors import Invalid, SemelError
from semel.core.signals import Reject
from semel.engine import state
from semel.engine.commit.transaction import Transaction
from semel.engine.decode import decoder
from semel.engine.event import Delivery
from semel.engine.partition import Partition
from semel.engine.repair.followers import Followers
from semel.engine.repair.journal import EARLIER, WATCHED, Journal
from semel.engine.repair.task import RepairTask
from semel.layout import Layout
from semel.ledger import expiry
from semel.operations.repair import trail
from semel.operations.repair.history import History
from semel.pipeline.pipeline import Pipeline
from tests.model.network import Network
from tests.model.reruns import _Line
from tests.model.test_invariants import STEPS, WEIGHTS, play, play_a_replaced_restore, play_refused_reports
from tests.model.world import Shape


def awaiting_the_claim(patch):
    committed = Transaction.committed
    patch.setattr(Transaction, "committed", lambda self, number=None: asyncio.sleep(0) if number else committed(self))


def the_fence(patch):
    numbers = itertools.count()
    patch.setattr(Layout, "transactional_id", lambda self, number: f"app-p-{number}-{next(numbers)}")


def awaiting_sends(patch):
    append, sends = Network.append, []

    async def unawaited(self, records):
        if isinstance(self, _Line):  # an operator's command needs the answer
            return await append(self, records)
        sends.append(asyncio.gather(append(self, records), return_exceptions=True))
        return None

    patch.setattr(Network, "append", unawaited)


def awaiting_the_commit(patch):
    seal = Transaction.seal

    def confirmed_at_once(self):
        records, confirm = seal(self)
        outcomes = confirm()
        return records, lambda: outcomes

    patch.setattr(Transaction, "seal", confirmed_at_once)


def the_expiry_horizon(patch):
    sweep = expiry.sweep

    def forgetful(ledger, *times):
        for count in sweep(ledger, *times):
            ledger.progress.horizon = 0
            yield count

    patch.setattr(expiry, "sweep", forgetful)


def a_numbers_digits(patch):
    patch.setattr(json, "ExactFloat", None)


def doubt_after_invalid(patch):
    patch.setitem(state._NOTHING_HAPPENED, Invalid, state._NOTHING_HAPPENED[Reject])


def waiting_for_an_outage(patch):
    patch.setattr(decoder, "raise_if_outage", lambda error: None)


def storing_first_names(patch):
    patch.setattr(Pipeline, "stored_names", {})


#: What each removal has to break.
INVARIANTS = {
    awaiting_the_claim: "7",
    the_fence: "[1-9]",
    awaiting_sends: "[36]",
    awaiting_the_commit: "7",
    the_expiry_horizon: "9",
    a_numbers_digits: "12",
    doubt_after_invalid: "13",
    waiting_for_an_outage: "14",
    storing_first_names: "15",
}


@pytest.mark.parametrize("remove", INVARIANTS)
@pytest.mark.long
def test_the_model_fails_without(remove, monkeypatch):
    remove(monkeypatch)
    # Without a safeguard other invariants may break first, so the search goes on to the one that it is for.
    assert any(re.search(rf"\b{INVARIANTS[remove]}\b[:,]", complaint(seed)) for seed in range(400))


def later_events(patch):
    gather = History.gather
    patch.setattr(
        History, "gather", lambda *args, touched_only=False: asyncio.sleep(0) if touched_only else gather(*args)
    )


def the_journal(patch):
    add = Journal.add
    patch.setattr(Journal, "add", lambda self, lane, part, item: part == WATCHED or add(self, lane, part, item))


def the_interim(patch):
    add = Journal.add
    patch.setattr(Journal, "add", lambda self, lane, part, item: part == EARLIER or add(self, lane, part, item))


def following_an_open_event(patch):
    patch.setattr(Followers, "_unfollowed", lambda *_: ())


def the_committed_reach(patch):
    patch.setattr(RepairTask, "_reach", lambda self, end: asyncio.sleep(0))


def leaving_duplicates_out(patch):
    patch.setitem(trail._KINDS, "duplicate", trail._KINDS["completed"])


def a_reruns_own_key(patch):
    key = Delivery.idempotency_key.fget
    patch.setattr(Delivery, "idempotency_key", property(lambda e: key(Delivery(e.origin, e.record, None, e.key))))


def the_windows_end(patch):
    read = trail.Trail.read
    patch.setattr(
        trail.Trail, "read", lambda self, log, w, *more, **how: read(self, log, trail.Window(w.since), *more, **how)
    )


def clearing_the_journal(patch):
    patch.setattr(Journal, "clear", lambda self: ())


#: What the model has to say without each, and the steps that can show it.
RERUNS = {
    later_events: ("rerun: older", "put"),
    the_journal: ("rerun: older", "put"),
    the_interim: ("rerun: older", "put"),
    following_an_open_event: ("rerun: older", "put"),
    the_committed_reach: ("rerun: older", "put"),
    leaving_duplicates_out: ("rerun: duplicate", "put"),
    a_reruns_own_key: ("rerun: lost", "charge"),
    the_windows_end: ("rerun: unasked", "mail"),
    clearing_the_journal: ("left behind", "put"),
}
BUSY = {"send": 5, "wait": 5, "repeat": 1, "rerun": 3, "cancel": 3, "upset_receivers": 1, "decide": 1}


@pytest.mark.parametrize("remove", RERUNS)
@pytest.mark.long
def test_a_rerun_fails_the_model_without(remove, monkeypatch):
    said, step = RERUNS[remove]
    with monkeypatch.context() as patch:
        remove(patch)
        found = next((seed for seed in range(400) if said in complaint(seed, [(step,)], BUSY, 15)), None)
    assert found is not None
    assert not complaint(found, [(step,)], BUSY, 15), "with the safeguard, the same case passes"


def test_a_replaced_owner_acts_on_a_torn_ledger_unless_it_asks_its_group_after_the_restore(monkeypatch):
    monkeypatch.setattr(Partition, "_restore", lambda self, restorer, ends: restorer.restore(ends))
    with pytest.raises(SemelError, match="half of a ledger is gone"):
        play_a_replaced_restore(monkeypatch)


def test_calls_end_in_doubt_unless_an_owner_reads_its_unsent_reports(monkeypatch):
    monkeypatch.setattr(Partition, "_recall_reports", lambda self: None)
    assert "in_doubt" in play_refused_reports(0, monkeypatch)


def complaint(seed, steps=STEPS, weights=WEIGHTS, actions=50):
    chance = random.Random(seed)
    on_failure = chance.choice(["block", "continue"])
    shape = Shape(chance.choice(steps), chance.random() < 0.5, on_failure, seed % 2 == 0, seed % 3 == 0)
    names = chance.choices(list(weights), list(weights.values()), k=actions)
    script = [(name, chance.randrange(1000)) for name in names]
    try:
        play(shape, script, chance.choice([1500, 1 << 20]), seed)
    except AssertionError as error:
        return str(error)
    return ""
