"""A pipeline's ledger, restored into a temporary directory, for the operations that need its keys."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from semel.core.event import Owner
from semel.core.settings import MIB
from semel.engine.clock import Clock
from semel.engine.commit.transaction import Transaction
from semel.engine.scope import Scope
from semel.engine.takeover.restore import Restorer
from semel.layout import Layout
from semel.ledger.ledger import Checkpoint, Ledger
from semel.ledger.rocks import RocksStore
from semel.ledger.store import Store
from semel.log import Log, TopicPartition

#: Is told what is being done, how much of it is done, and of how much.
OnProgress = Callable[[str, int, int], object]

#: The bytes of records to take at a time.
BATCH = MIB


def unwatched(doing: str, done: int, total: int) -> None:
    """An `OnProgress` for callers that show none."""


@contextmanager
def temporary_stores(count: int) -> Iterator[list[Store]]:
    with tempfile.TemporaryDirectory(prefix="semel-") as directory, ExitStack() as stack:
        yield [stack.enter_context(closing(RocksStore(Path(directory, str(number))))) for number in range(count)]


async def restored(
    log: Log,
    layout: Layout,
    number: int,
    store: Store,
    run: str,
    now: Callable[[], float],
    ends: dict[TopicPartition, int] | None = None,
) -> tuple[Scope, Checkpoint]:
    """One partition as its owner would see it. Nothing that is staged in the scope commits by itself."""
    restorer = Restorer(log, layout, number, store, now)
    await restorer.restore(ends)
    outbox = Transaction(layout, number, run, now)
    return Scope(layout, number, Owner("", 0), log, Ledger(store), outbox, Clock(now), BATCH), restorer.checkpoint
