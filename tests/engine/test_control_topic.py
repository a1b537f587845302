"""A partition's owner decodes only the commands that are for it, and fetches few others."""

import time
from unittest.mock import Mock

import pytest

from semel.core.commands import Command, Target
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


async def control_of(values):
    log = MemoryLog(time.time)
    await log.create("control", 1, 1, {})
    await log.append({TopicPartition("control", 0): [(None, value, ()) for value in values]})
    control = Control(log, "control", Mock())
    await control.catch_up()
    return log, control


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
async def test_a_partition_gets_its_own_commands_in_order(pipeline, partition, start, end, offsets):
    _, control = await control_of(VALUES)
    read = [(offset, command.encode()) async for offset, command in control.read(pipeline, partition, start, end)]
    assert read == [(offset, VALUES[offset]) for offset in offsets]


async def test_large_decisions_for_other_partitions_are_not_fetched():
    def cursor(*arguments):
        cursors.append(made := MemoryLog.cursor(log, *arguments))
        return made

    events = [Target((str(number),), "00" * 17, "1.1") for number in range(500)]
    log, control = await control_of(
        Command("retry", "ada", 1.5, pipeline="orders", partition=number % 20, events=events).encode()
        for number in range(40)
    )
    log.cursor, cursors = cursor, []
    assert [offset async for offset, _ in control.read("orders", 3, 0, 40)] == [3, 23]
    assert [each.position for each in cursors] == [4, 24]
