"""Python steps for the workers under test. Each reports to the sink, so that its effects are counted there."""

import os

import aiohttp


async def deliver(event):
    async with aiohttp.ClientSession() as session:
        await session.put(event.value["url"], json=event.value, raise_for_status=True)


async def deliver_if_repaired(event):
    if event.value["id"] == 3 and "REPAIRED" not in os.environ:
        raise RuntimeError("a bug in the handler")
    await deliver(event)
