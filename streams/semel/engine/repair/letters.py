"""Take up a redrive's items, one at a time, and mark the dead letters that leave the list."""

from collections import Counter

from semel.core import keys
from semel.core.commands import PASSED_OVER
from semel.core.json import dumps
from semel.engine.commit.dead_letters import item_of
from semel.engine.commit.transaction import Transaction
from semel.engine.repair.followers import Followers
from semel.engine.repair.journal import Journal
from semel.ledger.ledger import Ledger, key_ids
from semel.ledger.repairs import Item, RepairState, redriven_key

_OVERTAKEN = "its lane has had another event since the redrive was planned, and a step cannot run again for that one"


class Letters:
    """An item has a `lane` unless its event is open and has held its place there."""

    def __init__(
        self, state: RepairState, ledger: Ledger, transaction: Transaction, journal: Journal, followers: Followers
    ) -> None:
        self._state = state
        self._ledger = ledger
        self._transaction = transaction
        self._journal = journal
        self._followers = followers

    def decide(self, item: Item) -> str | None:
        """The outcome of one that is not to be judged."""
        state, follow = self._state, self._state.repair.follow
        if item.settles:
            self._mark(item)
            self._note(item.settles, item, reason=state.reason)
            return item.settles
        if item.lane and not all(follow.values()) and self._followers.has_live(item.lane):
            self._note(PASSED_OVER, item, action="redrive", error=_OVERTAKEN)
            return PASSED_OVER
        return None

    def judged(self, item: Item, verdicts: Counter[str]) -> None:
        repair = self._state.repair
        if verdicts["run"] or verdicts["duplicate"] or verdicts["skipped"]:
            self._mark(item)
        if item.lane and (verdicts["run"] or verdicts["resumed"]):
            self._note("redriven", item)
            if repair.follow:
                self._journal.own(*key_ids([item.key], repair.key_version))
                self._journal.set_floor(keys.digest(item.lane), item)

    def _mark(self, item: Item) -> None:
        fields = {"at": self._transaction.now(), "sent": item.timestamp, "of": item.siblings}
        mark = {name: value for name, value in fields.items() if value}
        self._ledger.put(redriven_key(item.source, item_of(item.record)), dumps(mark))

    def _note(self, outcome: str, item: Item, **details: str | None) -> None:
        self._transaction.note(
            outcome, item.key, item.source, None, item.lane, by=self._state.by, command=self._state.id, **details
        )
