"""The outside world of the model: receivers that count effects, and misbehave by a seeded plan."""

import asyncio
import contextvars
import json
from bisect import insort
from collections import Counter, defaultdict
from decimal import Decimal
from functools import partial
from operator import itemgetter

import semel
from semel.core.json import loads
from semel.pipeline.pipeline import Pipeline
from semel.steps import BulkStep, dumps
from semel.testing.loop import Process

TIMEOUT, WINDOW, REMEMBER, CONCURRENCY = 2.0, 40.0, 120.0, 2
SLOWEST = 1.5
SIZE, DELAY, DEBOUNCE, DEBOUNCE_MAX = 3, 6.0, 1.0, 3.0
AMOUNT = "12345678901234567.89"
MISHAPS = ["retry", "unavailable", "reject", "hold"] + [
    f"{what} {when}" for what in ("error", "silent", "invalid") for when in ("before", "after")
]


class Receivers:
    def __init__(self, world):
        self.world = world
        self.trouble = 0.0
        self.registry_down_until = 0
        self.unreadable = set()  # the ids that the format function has a bug for
        self.again = defaultdict(Counter)  # by rerun, and then by (step, event id)
        self.effects = self.again[None]  # the live events'
        self.writes = defaultdict(list)  # by (step, lane): when, the event's id and its rerun, for every effect
        self.arrivals = defaultdict(list)  # by (step, lane): event ids, at their first effect
        self.rerunning = asyncio.Event()  # set by each effect of a rerun
        self._written_at = 0
        self._copies = {}
        self._keys = {}
        self._epochs = {}

    def pipeline(self, shape, version):
        """Version 1 renames a step, moves another and adds a third."""
        pipeline = Pipeline(
            "p",
            topic="in",
            key="id",
            order_by="lane",
            format=self._look_up if shape.registry else "json",
            remember=REMEMBER,
            start="earliest",
            partitioned=shape.partitioned,
            on_failure=shape.on_failure,
        )
        usual = {"timeout": TIMEOUT, "attempts": 3, "concurrency": CONCURRENCY}
        verify = self._verify if shape.verify else None
        debounced = {"debounce": DEBOUNCE, "debounce_max": DEBOUNCE_MAX}
        steps = {
            "save": lambda: pipeline.step("save", _Save(self), **usual),
            "copy": lambda: pipeline.step("copy", _Save(self, "copy"), when="wants_put", **usual),
            "put": lambda: pipeline.idempotent("put", when="wants_put", **usual)(self._put),
            "charge": lambda: pipeline.keyed("charge", window=WINDOW, **usual)(self._charge),
            "mail": lambda: pipeline.unsafe_to_repeat("mail", verify=verify, **usual)(self._mail),
            "email": lambda: pipeline.unsafe_to_repeat("email", was="mail", verify=verify, **usual)(self._mail),
            "remind": lambda: pipeline.idempotent("remind", delay=DELAY, **usual)(self._remind),
            "nudge": lambda: pipeline.idempotent("nudge", **debounced, **usual)(self._nudge),
            "count": lambda: pipeline.idempotent("count", **usual)(self._count),
            "added": lambda: pipeline.idempotent("added")(self._nothing),
        }

        def batch(name, kind, function, **options):
            add = pipeline.batch(name, kind=kind, size=SIZE, linger=0.1, **usual, **options)
            return lambda: add(partial(self._many, function))

        if shape.batches:
            steps["put"] = batch("put", "idempotent", self._put, when="wants_put")
            steps["charge"] = batch("charge", "keyed", self._charge, window=WINDOW)
            steps["mail"] = batch("mail", "unsafe", self._mail, verify=verify)
            steps["email"] = batch("email", "unsafe", self._mail, verify=verify, was="mail")
            steps["remind"] = batch("remind", "idempotent", self._remind, delay=DELAY)
        names = list(shape.steps)
        if version:
            names = ["added", *["email" if name == "mail" else name for name in reversed(names)]]
        for name in names:
            steps[name]()
        return pipeline

    async def call(self, effect):
        """The effect is on the network, so it lands even if the caller has died or frozen by then."""
        world = self.world
        if Process.current().dead:
            raise asyncio.CancelledError
        mishap = world.random.choice(MISHAPS) if world.random.random() < self.trouble else ""
        delay = world.random.choice([0, 0.01, 0.3, SLOWEST])
        sent, timed_out = world.loop.time(), False

        def land():
            # A batch can time out with a write on its way. Nothing keeps that from undoing a later one, live or not.
            self._written_at = sent if timed_out else world.loop.time()
            effect()

        if not mishap or mishap.endswith("after"):
            world.loop.call_later(delay, land, context=contextvars.Context())
        try:
            await asyncio.sleep(1000 if mishap.startswith("silent") else delay + 0.001)
        except asyncio.CancelledError:
            timed_out = not Process.current().dead
            raise
        if mishap.startswith("invalid"):
            dumps(object())
        signals = {"retry": semel.Retry, "unavailable": semel.Unavailable, "reject": semel.Reject, "hold": semel.Hold}
        if mishap:
            raise signals.get(mishap, ConnectionError)(mishap)

    def record(self, step, event, value=None):
        value, rerun = value or event.value, rerun_of(event)
        first = self._copies.setdefault(value["id"], value["copy"])
        self.world.watch.require(value["copy"] == first, f"rerun: duplicate {value} has run at {step}")
        amount = json.loads(dumps(value), parse_float=Decimal)["amount"]
        self.world.watch.require(amount == Decimal(AMOUNT), f"12: {step} was sent {amount}")
        self.again[rerun][step, value["id"]] += 1
        insort(self.writes[step, value["lane"]], (self._written_at, value["id"], rerun), key=itemgetter(0))
        if rerun:
            self.rerunning.set()
        elif self.effects[step, value["id"]] == 1:
            self.arrivals[step, value["lane"]].append(value["id"])

    def save(self, step, events, owner):
        if self._epochs.setdefault(owner.name, owner.epoch) <= owner.epoch:
            self._epochs[owner.name] = owner.epoch
            for event in events:
                self.record(step, event)

    def _look_up(self, data):
        if self.world.loop.time() < self.registry_down_until:
            raise semel.Unavailable("the registry is down")
        if isinstance(value := loads(data), dict) and value.get("id") in self.unreadable:
            raise ValueError("a bug")
        return value

    async def _many(self, one, events):
        """A receiver that takes each lane's events in order, and no more of a lane after one that went wrong."""
        world, outcomes = self.world, {}  # by identity, as a rerun may bring one key twice
        world.watch.require(len(events) <= SIZE, "a batch keeps to its size")
        if world.random.random() < self.trouble / 3:
            raise world.random.choice([semel.Retry, semel.Unavailable, semel.Reject, ConnectionError])("all")

        async def lane(name):
            failed = False
            for event in (event for event in events if event.lane == name):
                try:
                    outcomes[id(event)] = semel.Retry("not tried") if failed else await one(event)
                except Exception as error:
                    outcomes[id(event)], failed = error, True

        await asyncio.gather(*map(lane, dict.fromkeys(event.lane for event in events)))
        if world.random.random() < self.trouble / 5:
            return [*outcomes.values(), None]
        return [outcomes[id(event)] for event in events]

    async def _remind(self, event):
        self.world.watch.require(self.world.loop.now() >= event.time + DELAY, f"{event} waited for its delay")
        await self.call(lambda: self.record("remind", event))

    async def _nudge(self, event):
        await self.call(lambda: self.record("nudge", event))

    async def _put(self, event):
        await self.call(lambda: self.record("put", event))

    async def _charge(self, event):
        key, sent = event.idempotency_key, self.world.loop.now()

        def effect():
            if sent + SLOWEST > self._keys.get(key, 0):  # not the clock, which the model may have made jump
                self._keys[key] = sent + WINDOW
                self.record("charge", event)

        await self.call(effect)
        return {"charge": key, "amount": event.value["amount"]}

    async def _mail(self, event):
        self.world.watch.unsafe_call(event)
        receipt = event.value | _charge_of(event)
        await self.call(lambda: self.record("mail", event, receipt))

    async def _verify(self, event):
        return self.again[rerun_of(event)]["mail", event.value["id"]] > 0

    async def _count(self, event):
        event.state["count"] = event.state.get("count", 0) + 1
        await event.publish("out", b"%d" % event.value["id"])
        await self.call(lambda: None)

    async def _nothing(self, event):
        pass


def rerun_of(event):
    return event.past.rerun.repair if event.past and event.past.rerun else None


def _charge_of(event):
    """A rerun has the results of its own steps alone."""
    known = rerun_of(event) is None or "charge" in event.past.rerun.steps
    return (known and event.results.get("charge")) or {}


class _Save(BulkStep):
    def __init__(self, receivers, name="save"):
        self._receivers, self._name = receivers, name

    def prepare(self, events):
        return list(events)

    async def write(self, owner, prepared):
        events = [event for some in prepared for event in some]
        await self._receivers.call(lambda: self._receivers.save(self._name, events, owner))
