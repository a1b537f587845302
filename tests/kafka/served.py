"""The shop, as a worker process loads it."""

import asyncio
import json
import os

from aiokafka.consumer.fetcher import Fetcher

from semel.kafka.transport import Consumer
from tests.kafka.shop import build

options, fetched_records = json.loads(os.environ["SHOP"]), Fetcher.fetched_records
seek_wait = Consumer.seek_wait


async def outlasting_a_rebalance(fetcher, partitions, timeout=0, max_records=None):
    """A poll that a rebalance finds under way ends between Faust's seek of a changelog and its reading of it."""
    await asyncio.sleep(0.2)
    if fetcher._subscriptions.reassignment_in_progress or not partitions:
        while fetcher._subscriptions.reassignment_in_progress:
            await asyncio.sleep(0.05)
        await asyncio.sleep(1)
    return await fetched_records(fetcher, partitions, 0, max_records)


async def seek_slowly(consumer, offsets):
    await seek_wait(consumer, offsets)
    await asyncio.sleep(2 if consumer.membership[0] > 1 else 0)


if options.pop("slow_polls", False):
    Fetcher.fetched_records, Consumer.seek_wait = outlasting_a_rebalance, seek_slowly
app = build(**options)
