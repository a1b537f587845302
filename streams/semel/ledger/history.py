"""The step names that a ledger has seen, by which a renamed step is told from a removed one and an added one."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Self

from semel.core.json import dumps
from semel.ledger.formats import stored_values


@dataclass
class StepHistory:
    """Every step goes by its first name here."""

    #: The steps of each version of the pipeline, with the one that ran last at the end.
    versions: list[list[str]] = field(default_factory=list)
    #: Those that keep something under their name after their events have finished.
    stateful: list[str] = field(default_factory=list)
    #: Those that a version has declared removed.
    removed: list[str] = field(default_factory=list)

    @property
    def last(self) -> set[str]:
        """The steps of the version that ran last."""
        return {*self.versions[-1]} - {*self.removed} if self.versions else set()

    def distinct(self, name: str, others: Collection[str]) -> bool:
        """Whether `name` is known to be another step than the one that has had the names `others`."""
        return name in self.removed or any(name in steps and any(n in steps for n in others) for steps in self.versions)

    def add(self, steps: Collection[str], stateful: Collection[str], removed: Collection[str]) -> None:
        version = sorted({*steps, *removed})
        self.versions = [other for other in self.versions if other != version] + [version]
        self.stateful = sorted({*self.stateful, *stateful})
        self.removed = sorted({*self.removed, *removed} - {*steps})

    def encode(self) -> bytes:
        return dumps(self._stored())

    @classmethod
    def decode(cls, data: bytes | None) -> Self:
        return cls(*stored_values(data, cls()._stored())) if data else cls()

    def _stored(self) -> dict[str, Any]:
        """In the order of the attributes, which `decode` relies on."""
        return {"versions": self.versions, "stateful": self.stateful, "removed": self.removed}
