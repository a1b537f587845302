"""A shop whose steps keep what they see. Its options are in $SHOP."""

import json
import os
import urllib.request

import semel

options = json.loads(os.environ["SHOP"])
receiver = options.pop("receiver")
app = semel.App(**options)
orders = app.pipeline(
    "orders",
    topic=f"{options['name']}-in",
    key="id",
    order_by="customer",
    compare="total",
    remember="1d",
    start="earliest",
)


@orders.idempotent("note")
async def note(event):
    event.state["last"] = event.value["note"][:100]
    return event.state["last"]


@orders.unsafe_to_repeat("send")
def send(event):
    if event.value.get("bad"):
        raise semel.Reject("it is bad")
    urllib.request.urlopen(f"{receiver}/{event.value['id']}", b"").close()
