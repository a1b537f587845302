"""A partition's owner fetches only the commands that are for it."""

import time
from unittest.mock import Mock

import pytest

from semel.core.commands import Command
from semel.engine.control.topic import Control
from semel.log import TopicPartition
from semel.testing.log import MemoryLog

VALUES = [
    Command("retry", "ada", 1.5, pipeline="orders", partition=3).encode(),
    Command("retry", "ada", 1.5, pipeline="orders", partition=4).encode(),
    Command("discard", "ada", 1.5, pipeline="refunds", partition=3).encode(),
    Command("replay", "ada", 1.5, pipeline="orders").encode(),
    Command("pause", "ada", 1.5, pipeline="orders", partition=3).encode(),
    b'{"action": "\xff"}',
    Command("retry", "ada", 1.5, pipeline="orders").encode(),
    Command("resume", "ada", 1.5, tag="outreach").encode(),
    Command("report", "semel", 1.5, pipeline="orders", partition=3).encode(),
]


@pytest.mark.parametrize(
    ("pipeline", "partition", "start", "end", "offsets"),
    [
        ("orders", 3, 0, 9, [0, 3, 7, 8]),
        ("orders", 3, 3, 8, [3, 7]),
        ("orders", 4, 0, 9, [1, 3, 7]),
        ("refunds", 3, 0, 9, [2, 7]),
        ("refunds", 0, 0, 7, []),
    ],
)
async def test_a_partition_gets_its_own_commands_in_order_and_fetches_no_others(
    pipeline, partition, start, end, offsets
):
    log = MemoryLog(time.time)
    await log.create("control", 1, 1, {})
    await log.append({TopicPartition("control", 0): [(None, value, ()) for value in VALUES]})
    control = Control(log, "control", Mock())
    await control.catch_up()
    log.cursor = Mock(side_effect=lambda place, offset: MemoryLog.cursor(log, place, offset, size=1))

    read = [(offset, command.encode()) async for offset, command in control.read(pipeline, partition, start, end)]

    assert read == [(offset, VALUES[offset]) for offset in offsets]
    assert [call.args[1] for call in log.cursor.call_args_list] == offsets
