"""The manifest pins everything that decides whether a key has been seen before."""

from dataclasses import dataclass, field, replace
from typing import Self

from semel.core.errors import ConfigError
from semel.core.json import dumps, loads

#: Covers the encodings of keys, lanes, ledger entries and lane records.
FORMAT = 1
#: What a ledger says from the start of its first repartition on, so that earlier releases refuse it.
REPARTITIONED_FORMAT = 2


@dataclass(frozen=True)
class Manifest:
    """Two are equal if they put the same keys in the same places."""

    key: list[str]
    order_by: list[str]
    partitioned_by: str | None  # the source topic whose partitioning is trusted, if any
    split: str | None
    partitions: int
    key_version: int
    format: int = field(default=FORMAT, compare=False)
    repartitions: int = field(default=0, compare=False)  # how often it has been repartitioned
    unfinished: str | None = field(default=None, compare=False)  # the command of a repartition that is under way

    def encode(self) -> bytes:
        fields = {
            "key": self.key,
            "order_by": self.order_by,
            "partitioned_by": self.partitioned_by,
            "split": self.split,
            "partitions": self.partitions,
            "key_version": self.key_version,
            "format": self.format,
        }
        if self.repartitions or self.unfinished:
            fields |= {"format": REPARTITIONED_FORMAT, "repartitions": self.repartitions, "unfinished": self.unfinished}
        return dumps(fields)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """Any manifest is read, so that `check_change` can name a later format."""
        stored = loads(data)
        return cls(
            key=stored.get("key"),
            order_by=stored.get("order_by"),
            partitioned_by=stored.get("partitioned_by"),
            split=stored.get("split"),
            partitions=stored.get("partitions"),
            key_version=stored.get("key_version"),
            format=stored.get("format"),
            repartitions=stored.get("repartitions", 0),
            unfinished=stored.get("unfinished"),
        )


def check_change(pipeline: str, stored: Manifest, wanted: Manifest) -> None:
    """Refuse a change that would make old keys look new, unless `key_version` was raised for it."""
    if stored.format > REPARTITIONED_FORMAT:
        raise ConfigError(
            f"its ledger has format {stored.format}, and this release reads formats up to {REPARTITIONED_FORMAT}. "
            "Upgrade semel."
        )
    if stored.unfinished:
        raise ConfigError(unfinished_repartition(stored.unfinished))
    if stored.partitions != wanted.partitions:
        raise ConfigError(
            f"its ledger was written with {stored.partitions} partitions and now has {wanted.partitions}, so "
            f"keys would be looked up in the wrong place. {repartition_advice(pipeline, wanted.partitions)}"
        )
    if wanted.key_version < stored.key_version:
        raise ConfigError(
            f"key_version is {wanted.key_version}, but its ledger is at {stored.key_version}. It cannot go back: "
            f"set it to {stored.key_version + 1} to use the older definition again."
        )
    if wanted.key_version > stored.key_version:
        return
    if stored.partitioned_by and replace(stored, partitioned_by=None) == wanted:
        raise ConfigError(
            "its ledger was written with partitioned = true, so events that have run would look new without that. "
            f"Put it back, or move the keys with `{repartition_command(pipeline, wanted.partitions)}`."
        )
    for option, old, new in [
        ("key", stored.key, wanted.key),
        ("order_by", stored.order_by, wanted.order_by),
        ("split", stored.split, wanted.split),
        ("the topic with partitioned = true", stored.partitioned_by, wanted.partitioned_by),
    ]:
        if old != new:
            raise ConfigError(
                f"{option} changed from {_shown(old)} to {_shown(new)}, so events that have run would look new. "
                f"Put it back, or set key_version = {stored.key_version + 1} to start with no keys; records "
                "that were read before are then never run again. So that later copies of them do not run either, "
                "follow that with `semel adopt` from the app's own group."
            )


NEW_LEDGER = (
    "Give the pipeline a new name, and before it runs, carry its history over with `semel adopt NEW --group GROUP`. "
    "GROUP is the old pipeline's consumer group, which is usually the app's name."
)


def repartition_command(pipeline: str, partitions: int) -> str:
    return f"semel repartition {pipeline} --partitions {partitions}"


def repartition_advice(pipeline: str, partitions: int) -> str:
    return f"Stop the workers, and move the ledger with `{repartition_command(pipeline, partitions)}`."


def unfinished_repartition(command: str) -> str:
    return f"a repartition has not finished, so its ledger may be incomplete. Stop the workers, and run `{command}`."


def _shown(value: list[str] | str | None) -> str:
    return (", ".join(value) if isinstance(value, list) else value) or "none"
