"""The functions that workers call as steps. A copy goes beside the TOML file, and notes its calls there."""

import atexit
import threading
from array import array
from pathlib import Path

_ids = array("q")  # appending is atomic, which adding to a counter from several threads is not


async def awaited(event) -> None:
    _ids.append(event.value["order"]["id"])


def plain(event) -> None:
    _ids.append(event.value["order"]["id"])


def hang(event) -> None:
    with open("begun", "a") as begun:  # at once, because this worker is killed
        begun.write(f"{event.value['order']['id']}\n")
    threading.Event().wait()


@atexit.register
def _report() -> None:
    if _ids:  # commands import this module too
        Path("calls").write_text(f"{len(_ids)} {sum(_ids)}")
