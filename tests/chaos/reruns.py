"""An operator who reruns `file` and `charge` during the storm. Each rerun meets a kill, and every other a cancel."""

import json
import time
from datetime import UTC, datetime
from functools import partial
from itertools import count
from typing import NamedTuple

from tests.chaos.verdict import Rerun

_LASTS = 12  # About so many seconds, by its rate.
_LEAST = 50  # It waits for so many events that are surely in its window.


class _Mark(NamedTuple):
    """A time, and what the receivers tell of it. A bill has a claim, which commits the steps before it."""

    at: float
    past: set  # These had been through both steps, for good.


class Reruns:
    def __init__(self, world):
        self._world = world
        self._since = [_Mark(time.time(), self._past())] * 2
        self._tried = {}  # By their `--reason`. A command that failed may have started its rerun all the same.
        self._numbers = count()
        self._listed = []
        #: Whether a rerun waits for new events in its window.
        self.need_events = False

    @property
    def started(self):
        """As of the last `have_ended`."""
        return [self._tried[each["reason"]]._replace(cancelled=each["state"] == "cancelled") for each in self._listed]

    @property
    def unfinished(self):
        return [each for each in self._listed if each["state"] not in ("finished", "cancelled")]

    def have_ended(self):
        if (listed := self._ask("repairs")) is not None:
            self._listed = listed
        return listed is not None and all(each["ended"] for each in listed)

    def run(self, number, kill, struck):
        """For half of the lanes, and the time since that half's last rerun. `struck` lists the faults as they end."""
        with self._world.targets.holding({"rerun"}):
            self._run(number, kill)
            self._outlast(struck)

    def _run(self, number, kill):
        world, half = self._world, number % 2
        since = self._since[half]

        def due(past):
            # One that was produced before the window may have run before it.
            born = world.feed.first_sent
            return {event for event in past if event.half == half and born[event] > since.at * 1000 + 1}

        self.need_events = True
        world.until(lambda: len(due(self._past())) >= _LEAST, "events to rerun")
        self.need_events = False
        past, before = self._past(), len(world.api.recharges)
        until, started = _Mark(time.time() + 0.001, past), []
        world.until(lambda: started.extend(self._start(since, until, half, due(past))) or started, "a rerun to start")
        if started and started[0]["id"]:
            world.until(lambda: len(world.api.recharges) > before, "a rerun's first effect")
            kill()
            if number % 4 in (1, 2):  # so each half has both kinds
                world.until(lambda: self._ask("cancel", "orders", started[0]["id"], "--wait", "0s"), "a cancel")
        self._since[half] = until

    def _outlast(self, struck):
        """Two may not charge at once. One may stand behind a lane's open events for as long as faults go on."""
        over = self._world.over

        def has_moved(before, faults):
            return over.wait(3) or self.have_ended() or self._listed != before or len(struck) > faults

        while not (over.is_set() or self.have_ended()):
            self._world.until(partial(has_moved, self._listed, len(struck)), "the rerun to go on")

    def _start(self, since, until, half, due):
        reason, world = f"try {next(self._numbers)}", self._world
        window = ["--from", _text(since.at), "--to", _text(until.at), "--where", f"half == `{half}`"]
        events = sum(
            event.half == half for event in world.feed.first_sent.copy().keys() - since.past
        )  # Later ones too.
        pace = ["--rate", f"{max(4, events // _LASTS)}/s", "--wait", "0s", "--reason", reason]
        answer = self._ask("rerun", "orders", "--step", "file", "--step", "charge", "--allow-repeat", *window, *pace)
        born, charged = world.feed.first_sent, {*world.api.charges} - since.past
        allowed = {event for event in charged if event.half == half and born[event] <= until.at * 1000}
        self._tried[reason] = Rerun(due, allowed)
        return answer or []

    def _past(self):
        return set(self._world.api.taken["bill"])

    def _ask(self, *command):
        """None if it failed, as it does while the broker is away."""
        done = self._world.command(*command, "--json")
        return None if done.returncode else list(map(json.loads, done.stdout.splitlines()))


def _text(at):
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")
