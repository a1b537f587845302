"""How long a step's calls, or a pipeline's commits, take."""

from bisect import bisect_left
from itertools import accumulate

BOUNDS = (0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0)


class Timings:
    def __init__(self) -> None:
        self.bounds = BOUNDS
        #: For each bound, the calls that took up to it and longer than the one before. The last is for the rest.
        self.counts = [0] * (len(BOUNDS) + 1)
        self.seconds = 0.0

    @property
    def buckets(self) -> list[tuple[str, int]]:
        """As Prometheus has them: each bound, with all that took up to it."""
        return list(zip([*map(str, self.bounds), "+Inf"], accumulate(self.counts), strict=True))

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(BOUNDS, seconds)] += 1
        self.seconds += seconds
