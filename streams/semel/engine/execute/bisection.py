"""Find the event that spoils a batch function's calls: those of a call that failed as a whole come again in halves."""

from collections.abc import Sequence

from semel.engine.schedule.job import Job

#: Events may leave without passing, as by `discard`. Past this many, all start again with whole calls.
_MOST = 1 << 16


class Bisection:
    def __init__(self) -> None:
        self._limits: dict[bytes, int] = {}  # by id, the largest call that an event may be in

    def limit(self, jobs: Sequence[Job], size: int) -> None:
        if len(self._limits) > _MOST:
            self._limits.clear()
        self._limits |= dict.fromkeys((job.id for job in jobs), size)

    def forget(self, jobs: Sequence[Job]) -> None:
        for job in jobs if self._limits else ():
            self._limits.pop(job.id, None)

    def fitting(self, jobs: Sequence[Job], count: int, size: int) -> tuple[int, int]:
        """How many of the jobs fit into a call that has `count` events, and what its `size` is then."""
        for index, job in enumerate(jobs if self._limits else ()):
            if count + index >= (smaller := min(size, self._limits.get(job.id, size))):
                return index, size
            size = smaller
        return len(jobs), size
