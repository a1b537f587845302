"""The shop, as a worker process loads it."""

import asyncio
import json
import os

from aiokafka.consumer.fetcher import Fetcher

from tests.kafka.shop import build

options, fetched_records = json.loads(os.environ["SHOP"]), Fetcher.fetched_records


async def outlasting_a_rebalance(fetcher, partitions, timeout=0, max_records=None):
    """A poll that a rebalance finds under way ends only after Faust has begun to restore its tables."""
    await asyncio.sleep(0.2)
    if fetcher._subscriptions.reassignment_in_progress or not partitions:
        while fetcher._subscriptions.reassignment_in_progress:
            await asyncio.sleep(0.05)
        await asyncio.sleep(2.5)
    return await fetched_records(fetcher, partitions, 0, max_records)


if options.pop("slow_polls", False):
    Fetcher.fetched_records = outlasting_a_rebalance
app = build(**options)
