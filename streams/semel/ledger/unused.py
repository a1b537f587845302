"""Delete local copies that no worker uses, where they may hold erased content. Nothing else would take it out.

Where nothing was erased they stay, and spare their next worker a restore.
"""

import asyncio
import fcntl
import logging
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from semel.core.errors import SemelError
from semel.core.settings import Settings
from semel.ledger.formats import SCRUB
from semel.log import Log
from semel.log.compacted import last_values

logger = logging.getLogger("semel")


async def remove_unused(log: Log, settings: Settings, now: float) -> None:
    """It asks the ledgers, because this worker may have none of a pipeline's partitions, or not the pipeline."""
    before = now - settings.retention.unused
    for pipeline, copies in (await asyncio.to_thread(_unused, settings, before)).items():
        try:
            erased = any((await last_values(log, settings.open_topic(pipeline), SCRUB[0], only=0)).values())
        except SemelError as error:
            logger.warning('The unused local copies of "%s" stay for now: %s', pipeline, error)
            continue
        for copy in copies if erased else ():
            await asyncio.to_thread(_remove, copy, before)


def _unused(settings: Settings, before: float) -> dict[str, list[Path]]:
    """By pipeline."""
    found = defaultdict[str, list[Path]](list)
    for lock in settings.data_dir.glob(f"ledgers*/{settings.name}/*/*.lock"):
        with suppress(OSError):
            if lock.stem.isdigit():
                with _held(copy := lock.with_suffix(""), before):
                    found[copy.parent.name].append(copy)
    return found


def _remove(copy: Path, before: float) -> None:
    with suppress(OSError), _held(copy, before):
        shutil.rmtree(copy)
        logger.info("Removed %s, an unused local copy that may have held erased content.", copy)


@contextmanager
def _held(copy: Path, before: float) -> Iterator[None]:
    """Raises `OSError` if a worker has it open, or has written to it since that time."""
    if any(file.stat().st_mtime >= before for file in copy.iterdir()):
        raise BlockingIOError
    with copy.with_suffix(".lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
