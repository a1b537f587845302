"""A topic's settings: those that a guarantee hangs on, those that are only wished for, and those that it has."""

import logging
import shlex
from collections.abc import Iterator, Mapping
from itertools import product

from semel.core.errors import ConfigError
from semel.core.settings import MIB

logger = logging.getLogger("semel")

LARGEST, LONGEST_LAG = "max.message.bytes", "max.compaction.lag.ms"
_WEEK = "604800000"
#: Hosted clusters cap a record's size at figures like these.
_CAPS = 8 * MIB, 2 * MIB
#: For a setting that a broker leaves out. The numbers are low, because a guess that is too high could do harm.
_ASSUMED = {LARGEST: "1000000", "cleanup.policy": "delete", "delete.retention.ms": "3600000"}
#: Apache Kafka's defaults. Where a policy forbids naming them, a topic is made without, and then checked.
_USUAL = {"cleanup.policy": "delete", "retention.bytes": "-1"}


class TopicConfig(dict[str, str]):
    """All the settings to make a topic with. It may not go without those that are `needed`."""

    def __init__(self, needed: Mapping[str, str] = {}, wished: Mapping[str, str] = {}) -> None:
        super().__init__({**needed, **wished})
        self.needed = dict(needed)

    def wishing(self, more: Mapping[str, str]) -> "TopicConfig":
        return TopicConfig(self.needed, {**more, **self})

    def offers(self) -> Iterator[dict[str, str]]:
        """What to ask a cluster for: everything, then less and less, and last only what is needed."""
        choices = [self._choices(name) for name in self]
        for ranks in sorted(product(*(range(len(each)) for each in choices)), key=sum):
            values = (each[rank] for each, rank in zip(choices, ranks, strict=True))
            yield {name: value for name, value in zip(self, values, strict=True) if value is not None}

    def check(self, topic: str, actual: Mapping[str, str]) -> None:
        """Refuse a topic that lacks what is needed."""
        for name, need in self.needed.items():
            if name in actual and not _meets(name, actual[name], need):
                raise ConfigError(
                    f'the topic "{topic}" has {name}={actual[name]}, with which events or keys could be lost. '
                    f"Set {name}={need} on it."
                )
        if unseen := [f"{name}={need}" for name, need in self.needed.items() if name not in actual]:
            logger.warning('Kafka does not say whether the topic "%s" has %s. It must.', topic, " ".join(unseen))

    def _choices(self, name: str) -> list[str | None]:
        wish, need = self[name], self.needed.get(name)
        caps = [str(cap) for cap in _CAPS if int(need or 0) < cap < int(wish)] if name == LARGEST else []
        return list(dict.fromkeys([wish, *caps, None if need == _USUAL.get(name) else need]))


class Described(dict[str, str]):
    """The settings that a broker reports. Subscripts work for some that it may leave out."""

    def __missing__(self, name: str) -> str:
        return _ASSUMED[name]


def roll_time(config: Mapping[str, str]) -> float:
    """A write closes a segment that has been open for this many seconds."""
    limits = [config.get("segment.ms", _WEEK)]
    if "compact" in config.get("cleanup.policy", "") and LONGEST_LAG in config:
        limits.append(config[LONGEST_LAG])
    return min(map(int, limits)) / 1000


def alter_command(broker: str, topic: str, config: Mapping[str, str]) -> str:
    """For a person who may do what `Log.alter` was refused."""
    changes = ",".join(f"{name}={value}" for name, value in config.items())
    words = ["--bootstrap-server", broker, "--alter", "--topic", topic, "--add-config", changes]
    return f"kafka-configs.sh {shlex.join(words)}"


def _meets(name: str, have: str, need: str) -> bool:
    if name == LARGEST:
        return int(have) >= int(need)
    if name == "cleanup.policy":
        return {word.strip() for word in have.lower().split(",")} == {need}
    # A retention without a limit is also spelt as the largest number.
    return not 0 <= int(have) < 2**62
