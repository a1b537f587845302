"""One unsafe step that posts each event to the receiver. The test chooses its function and its options."""

import itertools
import json
import os
import signal
from urllib.request import ProxyHandler, build_opener

import aiohttp

import semel

NAME, RECEIVER = os.environ["NAME"], os.environ["RECEIVER"]
BROKER, DATA_DIR, SESSION = os.environ["BROKER"], os.environ["DATA_DIR"], os.environ["SESSION"]
_calls = itertools.count()


def _body(event):
    return json.dumps({"id": event.value["id"], "pid": os.getpid()}).encode()


async def _post(path, event):
    async with aiohttp.ClientSession() as session, session.post(RECEIVER + path, data=_body(event)) as reply:
        return await reply.json()


async def send(event):
    await _post("/send", event)


def send_plainly(event):
    build_opener(ProxyHandler({})).open(f"{RECEIVER}/send", _body(event)).close()


async def send_and_freeze(event):
    """It never yields, so the other events that were claimed in the same commit have yet to be called."""
    send_plainly(event)
    if next(_calls) == 0:
        os.kill(os.getpid(), signal.SIGSTOP)


async def verify(event):
    return await _post("/verify", event)


app = semel.App(NAME, broker=BROKER, data_dir=DATA_DIR, partitions=3, session_timeout=SESSION)
pipeline = app.pipeline("mail", topic=NAME, key="id", remember="1d", start="earliest", partitioned=True)
pipeline.unsafe_to_repeat("send", **json.loads(os.environ["OPTIONS"]))(globals()[os.environ["FUNCTION"]])
