"""Judge a repair's deliveries as the live ones are, and count what becomes of them."""

from collections import Counter
from collections.abc import Sequence

from semel.core.json import dumps
from semel.engine.commit.transaction import Transaction
from semel.engine.decode.splitting import item_number
from semel.engine.repair.journal import Journal
from semel.engine.schedule.ingest import Ingest
from semel.ledger.ledger import Ledger, key_ids
from semel.ledger.repairs import Item, RepairState, redriven_key


class Judge:
    def __init__(
        self, state: RepairState, ledger: Ledger, transaction: Transaction, ingest: Ingest, journal: Journal
    ) -> None:
        self._state = state
        self._ledger = ledger
        self._transaction = transaction
        self._ingest = ingest
        self._journal = journal

    def take(self, items: Sequence[Item]) -> int:
        """Returns their weight. If it raises `CannotRead`, it has staged nothing. A redrive's come one at a time."""
        state, audited = self._state, Counter(self._transaction.outcomes)
        events = [(item.source, item.record) for item in items]
        weight, new = self._ingest.judge_again(events, resume=state.repair.resume)
        verdicts = self._transaction.outcomes - audited
        verdicts["run"], verdicts["resumed"] = new, verdicts.pop("retrying", 0)
        for verdict in ("run", "resumed", "duplicate", "too_old", "skipped", "conflict", "invalid", "erased"):
            if verdicts[verdict]:
                state.outcomes[verdict] = state.outcomes.get(verdict, 0) + verdicts[verdict]
        if state.repair.kind == "redrive":
            self._redriven(*items, new=bool(new), known=bool(verdicts["duplicate"]))
        return weight

    def _redriven(self, item: Item, *, new: bool, known: bool) -> None:
        state = self._state
        if new or known:
            self._ledger.put(
                redriven_key(item.source, item_number(item.record)), dumps({"at": self._transaction.now()})
            )
        if new:
            self._transaction.note("redriven", item.key, item.source, by=state.by, command=state.id)
        if new and state.repair.follow:
            self._journal.own(*key_ids([item.key], state.repair.key_version))
