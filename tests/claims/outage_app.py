"""A pipeline for each kind of step, so that all of them meet the outage. None has an attempt to spare."""

import os

import semel
from semel_processors import Email, HttpPost, HttpPut

NAME, RECEIVER = os.environ["NAME"], os.environ["RECEIVER"]

app = semel.App(NAME, broker=os.environ["BROKER"], partitions=1)
for name, step in {
    "put": HttpPut(f"{RECEIVER}/put/{{id}}"),
    "keyed": HttpPost(f"{RECEIVER}/keyed/{{id}}", key_window="30s"),
    "unsafe": HttpPost(f"{RECEIVER}/unsafe/{{id}}"),
    "email": Email(os.environ["SMTP"], sender="a@shop.example", to="b@shop.example", subject="{id}", text="Hello."),
}.items():
    app.pipeline(name, topic=NAME, key="id", remember="1d", start="earliest").step("send", step, attempts=1)
