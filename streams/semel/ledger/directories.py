"""Give each worker that uses a `data_dir` a directory of its own in it, and remove what none uses."""

import fcntl
import itertools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from semel.core.errors import ConfigError


@contextmanager
def own_directory(data_dir: Path, app: str) -> Iterator[Path]:
    """The first that no living worker holds, so that a restart finds the local copies that were left there."""
    for number in itertools.count(1):
        directory = data_dir / ("ledgers" if number == 1 else f"ledgers-{number}") / app
        try:
            directory.mkdir(parents=True, exist_ok=True)
            lock = (directory / ".lock").open("w")
        except OSError as error:
            raise ConfigError(f"data_dir: {error.filename} cannot be made: {error.strerror}. Name another.") from None
        with lock:
            held = False
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                held = True
            if held:
                yield directory
                return


def remove_unused(data_dir: Path, app: str, before: float) -> list[Path]:
    """Delete the app's local copies that no worker has open, and that none has written to since a time of day.

    Nothing would take erased content out of them, and Kafka has all that they hold.
    """
    removed = []
    for lock_file in data_dir.glob(f"ledgers*/{app}/*/*.lock"):
        directory = lock_file.with_suffix("")
        with suppress(OSError), lock_file.open() as lock:
            if directory.name.isdigit() and all(each.stat().st_mtime < before for each in directory.iterdir()):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(directory)
                removed.append(directory)
    return removed
