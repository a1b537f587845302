"""The old ledger, kept in a topic of its own while the changelogs are made anew. It counts once it is sealed."""

from collections.abc import Iterable, Iterator
from itertools import count
from zlib import crc32

import msgspec

from semel.core.errors import SemelError
from semel.ledger.formats import typed
from semel.log import Log, LogError, Outgoing, TopicPartition
from semel.log.compacted import last_values
from semel.operations.copies import OnProgress, unwatched
from semel.operations.ledgers import offsets_of
from semel.operations.repartition.former import read_spans
from semel.operations.repartition.sending import Sender, in_batches
from semel.operations.repartition.topics import Shape
from semel.operations.repartition.workspace import Workspace

#: Every record has one of these keys. A part's value is a list of the workspace's pairs, in MessagePack.
_PART, _SEAL = b"semel.part", b"semel.seal"
#: Pairs share a record until it is this large, so the largest event still fits in the room that a topic has for it.
_RECORD = 256 << 10

_unpack = msgspec.msgpack.Decoder(list[tuple[bytes, bytes]]).decode


class Seal(msgspec.Struct, forbid_unknown_fields=True):
    """These names are the stored ones."""

    repartitions: int  # of the old ledger
    parts: int
    checksum: int  # the sum of the parts' CRC-32
    shapes: dict[str, Shape]  # of the topics that are made anew


class Copy:
    def __init__(self, log: Log, topic: str) -> None:
        self._log = log
        self.topic = topic

    async def seal(self) -> Seal | None:
        """Raises if the topic is someone else's, since it would be deleted."""
        heads = {place: span[:16] for place, span in (await offsets_of(self._log, [self.topic])).items()}
        async for _, records in read_spans(self._log, heads, "", unwatched):
            if any(record.key not in (_PART, _SEAL) for record in records):
                raise SemelError(f'the topic "{self.topic}" has records that are not a ledger\'s. Its name is needed.')
        data = (await last_values(self._log, self.topic, _SEAL, only=0)).get(0)
        return typed(msgspec.json.Decoder(Seal).decode, data, "the seal of the ledger's copy") if data else None

    async def write(
        self, sender: Sender, workspace: Workspace, seal: Seal, partitions: int, total: int, on_progress: OnProgress
    ) -> None:
        """It is read back before it is sealed. `total` is about how many pairs there are."""
        done, turns = 0, count()
        for batch in in_batches(_parts(workspace.originals()), lambda part: len(part[1])):
            records: list[Outgoing] = [(_PART, data, ()) for _, data in batch]
            await sender.commit({TopicPartition(self.topic, next(turns) % partitions): records})
            seal.parts += len(batch)
            seal.checksum += sum(crc32(data) for _, data in batch)
            done += sum(pairs for pairs, _ in batch)
            on_progress("Copying the ledger", done, max(done, total))
        await self.read(seal, None, on_progress)
        await sender.commit({TopicPartition(self.topic, 0): [(_SEAL, msgspec.json.encode(seal), ())]})

    async def read(self, seal: Seal, workspace: Workspace | None, on_progress: OnProgress) -> None:
        parts = checksum = 0
        spans = await offsets_of(self._log, [self.topic])
        async for _, records in read_spans(self._log, spans, "Reading the copy", on_progress):
            for data in (record.value or b"" for record in records if record.key == _PART):
                parts, checksum = parts + 1, checksum + crc32(data)
                if workspace is not None:
                    workspace.store.write(_unpack(data))
        if (parts, checksum) != (seal.parts, seal.checksum):
            raise LogError(f'the topic "{self.topic}" does not have what was written to it')


def _parts(pairs: Iterable[tuple[bytes, bytes]]) -> Iterator[tuple[int, bytes]]:
    """Each with how many pairs it has."""
    part, size = list[tuple[bytes, bytes]](), 0
    for pair in pairs:
        length = len(pair[0]) + len(pair[1])
        if part and size + length > _RECORD:
            yield len(part), msgspec.msgpack.encode(part)
            part, size = [], 0
        part.append(pair)
        size += length
    if part:
        yield len(part), msgspec.msgpack.encode(part)
