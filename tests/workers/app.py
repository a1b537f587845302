"""An app whose events say how their step behaves. Each effect is a POST that names the process that made it."""

import asyncio
import json
import logging
import os
import signal
import subprocess
import time
import urllib.request
from pathlib import Path

import semel
from semel.sources import Webhook
from semel_processors import Emit

NAME, SECRET = os.environ["NAME"], "a-secret-of-some-length"

app = semel.App(
    NAME,
    broker=os.environ["BROKER"],
    **{"partitions": 4, "session_timeout": "8s", "max_event_size": 4096} | json.loads(os.environ.get("OPTIONS", "{}")),
)


@app.resource
def fussy():
    if Path("refuse").exists():
        raise OSError("the database is away")
    if Path("crash").exists():
        os._exit(7)
    if Path("hang").exists():
        Path("hang").rename("hung")
        os.kill(os.getpid(), signal.SIGSTOP)
    yield True


events = app.pipeline(
    "events",
    source=Webhook("/in", signature="github", secret=SECRET),
    key=os.environ.get("KEY", "id"),
    when=lambda event: fussy.value,  # which the supervisor has to run too, for a webhook
    remember="1d",
    start="earliest",
)


def post(path, event):
    body = json.dumps({"id": event.value["id"], "pid": os.getpid(), "odd": os.environ.get("ODD.NAME")}).encode()
    urllib.request.urlopen(f"{os.environ['RECEIVER']}/{path}", body).close()


@events.idempotent("prepare", timeout=os.environ.get("TIMEOUT", "60s"), attempts=100)
async def prepare(event):
    match event.value.get("do"):
        case "wait":
            Path(f"waiting-{event.value['id']}").write_text(str(os.getpid()))
            while not Path("go").exists():
                await asyncio.sleep(0.05)
        case "block" if not Path("blocking").exists():
            program = subprocess.Popen(["sleep", "600"])
            Path("blocking").write_text(f"{os.getpid()} {program.pid}")
            time.sleep(600)
        case "retry" if not Path("go").exists():
            Path("retrying").write_text(str(os.getpid()))
            raise semel.Retry("not yet", after=0.2)
        case "reject":
            raise semel.Reject("no such customer")
        case "shout":
            for _ in range(20):
                logging.getLogger("shop").warning("%s", str(os.getpid() % 10) * 100_000)


@events.unsafe_to_repeat("send", timeout=os.environ.get("SEND", "30s"))
def send(event):
    post("events", event)


if "CHAINED" in os.environ:
    events.step("pass-on", Emit(topic=f"{NAME}-later"))
    later = app.pipeline("later", topic=f"{NAME}-later", key="id", remember="1d", start="earliest")

    @later.unsafe_to_repeat("send")
    def send_later(event):
        time.sleep(0.05)
        post("later", event)
