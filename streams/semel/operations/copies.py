"""A pipeline's ledger, restored into a temporary directory, for the operations that need its keys."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from semel.core.settings import MIB
from semel.ledger.rocks import RocksStore
from semel.ledger.store import Store

#: Is told what is being done, how much of it is done, and of how much.
OnProgress = Callable[[str, int, int], object]

#: The bytes of records to take at a time.
BATCH = MIB


def unwatched(doing: str, done: int, total: int) -> None:
    """An `OnProgress` for callers that show none."""


def pairs_under(store: Store, prefix: bytes, size: int = 1024) -> Iterator[tuple[bytes, bytes]]:
    """All whose keys start so, in order, read `size` at a time."""
    start = prefix
    while pairs := store.scan(start, prefix + b"\xff" * 64, size):
        yield from pairs
        if len(pairs) < size:
            return
        start = pairs[-1][0] + b"\0"


@contextmanager
def temporary_stores(count: int) -> Iterator[list[Store]]:
    with tempfile.TemporaryDirectory(prefix="semel-") as directory, ExitStack() as stack:
        yield [stack.enter_context(closing(RocksStore(Path(directory, str(number))))) for number in range(count)]
