"""The functions of publishing.toml. An event's key is its day."""

import os

import aiohttp

import semel

CMS = os.environ.get("CMS_URL", "http://localhost:8000")


async def draft(event: semel.Event) -> dict:
    """The day's draft. It is kept as the result, so what is published is what the guard or a person saw."""
    [day] = event.key
    async with aiohttp.ClientSession(raise_for_status=True) as http, http.get(f"{CMS}/drafts/{day}") as response:
        return await response.json()


async def publish(event: semel.Event) -> dict:
    """Each PUT names its target, so a second run overwrites the first and adds nothing."""
    [day] = event.key
    article, url = event.results["draft"], f"{CMS}/articles/{day}"
    async with aiohttp.ClientSession(raise_for_status=True) as http:
        for number, text in enumerate(article["sections"], 1):
            async with http.put(f"{url}/sections/{number}", json={"text": text}):
                await event.heartbeat(f"uploaded section {number} of {len(article['sections'])}")
        async with http.put(url, json={"title": article["title"], "status": "published"}):
            return {"url": url}
