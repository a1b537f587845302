"""Find out whether a worker may do what finishes an erasure, without changing anything."""

from semel.core.errors import ConfigError
from semel.core.settings import Settings
from semel.log import EARLIEST, Log, TopicPartition


async def obstacle(log: Log, settings: Settings) -> str | None:
    letters = TopicPartition(settings.dead_letter_topic, 0)
    notices = [settings.notice_topic] if settings.notify else []
    places = [letters, *(TopicPartition(topic, 0) for topic in (settings.control_topic, *notices))]
    try:
        firsts = await log.offsets(places, EARLIEST)
        await log.cursor(letters, firsts[letters], 1).read(wait=False)
        return None if await log.purge(firsts) else "Kafka does not allow DeleteRecords. Have it allowed."
    except ConfigError as refusal:
        return str(refusal)
