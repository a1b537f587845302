"""What the receivers should hold after a crash, going by runs that had none."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from semel.testing.witness import CallName


class Baseline(NamedTuple):
    """One version's run with no crash."""

    effects: Counter[str]
    calls: set[CallName]
    #: The events that it leaves open, each as its pipeline, key, status and step.
    left_open: set[object]


@dataclass(frozen=True)
class Expected:
    """With a deploy at the crash, either version may have made each call. With none, `old` is `new`."""

    old: Baseline
    new: Baseline
    #: The effects that come of the calls which only the new version makes.
    added: Counter[str] = field(default_factory=Counter)

    def differences(self, found: Counter[str], calls: Collection[CallName]) -> tuple[list[str], list[str], list[str]]:
        """What is doubled, lost and unexpected, in a run that made these calls."""
        old, new = self.old.effects, self.new.effects
        least, most = old & new, old | new
        if all(call in calls for call in self.new.calls - self.old.calls):  # no event had finished without them
            least += self.added & (new - old)
        extra = list((found - most).elements())
        doubled, unexpected = [each for each in extra if most[each]], [each for each in extra if not most[each]]
        lost = list((least - found).elements())
        # Unless calls both come and go, what differs between the versions is the same effects in another form.
        if not (extra or lost) and (self.old.calls <= self.new.calls or self.new.calls <= self.old.calls):
            differing = most - (old & new)
            had = found - (old & new)
            if found.total() > max(old.total(), new.total()):
                doubled.append(f"an effect in both its old form and its new, among {_some(had)}")
            elif found.total() < min(old.total(), new.total()):
                lost.append(f"an effect in both its old form and its new, among {_some(differing - had)}")
        return doubled, lost, unexpected


def _some(effects: Counter[str]) -> str:
    return ", ".join(sorted(effects)[:6]) + (", ..." if len(effects) > 6 else "")
