"""What must be known of a topic before a step publishes to it."""

from typing import NamedTuple

from semel.log import Log, LogError


class Outlet(NamedTuple):
    partitions: int
    largest: int
    compacted: bool


class Outlets:
    """Remembered for one tenure: a refused transaction ends it, so the next one looks again."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._known: dict[str, Outlet] = {}

    async def get(self, topic: str) -> Outlet:
        if topic not in self._known:
            found = await self._log.topics([topic])
            if topic not in found:
                raise LogError(f'the topic "{topic}" does not exist. Create it.')
            config = await self._log.config(topic)
            self._known[topic] = Outlet(
                found[topic].partitions,
                int(config["max.message.bytes"]),
                "compact" in config["cleanup.policy"],
            )
        return self._known[topic]
