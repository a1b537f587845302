"""Judge a run by the effects that the receivers took, each in its order of arrival.

The increment, the keyed POST and the email must not repeat: a lane's effects are its events, once each, in order.

The upsert and the PUT may repeat, because a new owner goes back to what was last committed. Order then means:
- Both: the first arrivals of a lane's events are in order, and what is stored in the end is its last event.
- The upsert, whose database refuses old owners: it may go back, but from there it leaves nothing out. 1 2 3 2 3 4
  is in order, and 1 2 3 1 4 is not. A PUT is spared this rule, since a thawed worker can send a late one.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise

from tests.chaos.load import Event

MAIL_CONCURRENCY = 4


@dataclass
class Effects:
    upserts: list[Event]
    increments: list[Event]
    puts: list[Event]
    charges: list[Event]
    mails: list[Event]
    # What is stored in the end, by lane.
    rows: dict[int, int]
    totals: dict[int, int]
    documents: dict[int, int]


def judge(events, effects):
    """Every breach, as a line that begins with its kind. `events` is the set of all that were sent."""
    mailed = {event for event in events if event.mailed}
    last = dict(sorted(events))
    return [
        *_once("increment", events, effects.increments),
        *_once("charge", events, effects.charges),
        *_once("mail", mailed, effects.mails),
        *_at_least_once("upsert", events, effects.upserts),
        *_at_least_once("put", events, effects.puts),
        *_no_leaps("upsert", effects.upserts),
        *_stored("row", last, effects.rows),
        *_stored("total", last, effects.totals),
        *_stored("document", last, effects.documents),
    ]


def _once(step, events, taken):
    yield from _at_least_once(step, events, taken)
    yield from (f"doubled: {step} {event.id}, {n} times" for event, n in Counter(taken).items() if n > 1)


def _at_least_once(step, events, taken):
    yield from (f"lost: {step} {event.id}" for event in sorted(events - set(taken)))
    yield from (f"unasked: {step} {event.id}" for event in sorted(set(taken) - events))
    for before, after in _neighbours(dict.fromkeys(taken)):
        if after < before:
            yield f"out of order: {step} {after.id} first came after {before.id}"


def _no_leaps(step, taken):
    for before, after in _neighbours(taken):
        if after.number > before.number + 1:
            yield f"out of order: {step} leapt from {before.id} to {after.id}"


def _stored(what, wanted, found):
    for lane in sorted(wanted.keys() | found.keys()):
        if found.get(lane) != wanted.get(lane):
            yield f"wrong in the end: the {what} of lane {lane} is {found.get(lane)}, not {wanted.get(lane)}"


def _neighbours(taken):
    lanes = defaultdict(list)
    for event in taken:
        lanes[event.lane].append(event)
    for lane in lanes.values():
        yield from pairwise(lane)
