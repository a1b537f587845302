"""Judge a repair's deliveries as the live ones are, and count what becomes of them."""

from collections import Counter
from collections.abc import Sequence

from semel.engine.commit.transaction import Transaction
from semel.engine.decode.batch import OVERHEAD
from semel.engine.repair.letters import Letters
from semel.engine.schedule.ingest import Ingest
from semel.ledger.repairs import Item, RepairState


class Judge:
    def __init__(self, state: RepairState, transaction: Transaction, ingest: Ingest, letters: Letters) -> None:
        self._state = state
        self._transaction = transaction
        self._ingest = ingest
        self._letters = letters if state.repair.kind == "redrive" else None

    def take(self, items: Sequence[Item]) -> int:
        """Returns their weight. If it raises `CannotRead`, it has staged nothing. A redrive's come one at a time."""
        state, audited = self._state, Counter(self._transaction.outcomes)
        if self._letters and (outcome := self._letters.decide(items[0])):
            state.outcomes[outcome] = state.outcomes.get(outcome, 0) + 1
            return OVERHEAD
        events = [(item.source, item.record) for item in items]
        weight, new = self._ingest.judge_again(events, resume=state.repair.resume)
        verdicts = self._transaction.outcomes - audited
        verdicts["run"], verdicts["resumed"] = new, verdicts.pop("retrying", 0)
        for verdict in ("run", "resumed", "duplicate", "too_old", "skipped", "conflict", "invalid", "erased"):
            if verdicts[verdict]:
                state.outcomes[verdict] = state.outcomes.get(verdict, 0) + verdicts[verdict]
        if self._letters:
            self._letters.judged(items[0], verdicts)
        return weight
