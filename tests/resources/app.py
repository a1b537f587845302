"""An app for real processes, which notes in `journal` what its resources and its step do."""

import asyncio
import json
import os
import time
from pathlib import Path

import semel

name, trouble = os.environ["NAME"], os.environ.get("TROUBLE")
app = semel.App(name, broker=os.environ["BROKER"], partitions=1)


def note(line):
    with open("journal", "a") as file:
        print(line, file=file)


@app.resource
def codec():
    note("codec opens")
    yield json
    if trouble == "hang":
        time.sleep(1)  # a close that takes longer than the rest of the stop
    note("codec closes")


@app.resource
async def crm():
    if trouble == "open":
        raise OSError("no route to postgresql://ann:hunter22@127.0.0.1/crm")
    note("crm opens")
    if trouble == "hang":
        await asyncio.Future()
    yield "crm"
    note("crm closes")
    if trouble == "close":
        yield


def parse(data):
    return codec.value.loads(data)


orders = app.pipeline("orders", topic=name, key="id", format=parse, remember="1d", start="earliest")
if trouble == "step":
    app.pipeline("empty", topic=name, key="id", remember="1d")


@orders.idempotent("call")
async def call(event):
    # Such a thread is given no context.
    note(f"call starts with {await asyncio.get_running_loop().run_in_executor(None, lambda: crm.value)}")
    while not Path("go").exists():
        await asyncio.sleep(0.02)
    note(f"call ends with {crm.value}")
