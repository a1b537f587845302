"""The functions that workers call as steps. A copy goes beside the TOML file, and notes its calls there."""

import atexit
import gc
import json
import signal
import sys
import threading
import time
from array import array
from collections import Counter
from datetime import datetime
from pathlib import Path

import pydantic

#: The seconds that `timed` is put off by, and the series of orders that it does not time.
WAIT, UNTIMED = 3600, 0

_ids = array("q")  # appending is atomic, which adding to a counter from several threads is not
_tally = [0, 0]  # of `timed`, whose worker's memory must not grow with its calls
_late: Counter[int] = Counter()  # by hundredths of a second


class Order(pydantic.BaseModel):
    id: int
    customer: str
    status: str
    cents: int
    currency: str
    sku: str
    quantity: int
    updated_at: datetime


class Paid(pydantic.BaseModel):
    event_id: str
    type: str
    order: Order


async def awaited(event) -> None:
    _ids.append(event.value["order"]["id"])


def plain(event) -> None:
    _ids.append(event.value["order"]["id"])


async def typed(event) -> None:
    _ids.append(event.value.order.id)


async def many(events) -> None:
    _ids.extend(event.value["order"]["id"] for event in events)


async def timed(event) -> None:
    id = event.value["order"]["id"]
    _tally[:] = _tally[0] + 1, _tally[1] + id
    if id // 10**9 != UNTIMED + 1:
        _late[(time.time() - event.time - WAIT) // 0.01] += 1
    elif _tally[0] == 1:
        signal.signal(signal.SIGUSR2, _count_blocks)


def _count_blocks(*_) -> None:
    gc.collect()
    Path("blocks").write_text(f"{sys.getallocatedblocks()}\n")


def hang(event) -> None:
    with open("begun", "a") as begun:  # at once, because this worker is killed
        begun.write(f"{event.value['order']['id']}\n")
    threading.Event().wait()


@atexit.register
def _report() -> None:
    if _ids:  # commands import this module too
        Path("calls").write_text(f"{len(_ids)} {sum(_ids)}")
    if _tally[0]:
        Path("calls").write_text("{} {}".format(*_tally))
        Path("late").write_text(json.dumps(sorted(_late.items())))
