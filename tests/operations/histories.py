"""A pipeline and its past, made up from a seed, with a receiver that counts each step's calls."""

import random
from collections import Counter
from contextlib import suppress
from functools import partial

import semel
from semel.core.errors import SemelError
from semel.steps import BatchStep
from semel.testing import Simulation
from semel_processors import OnlyHigher


class History(Simulation):
    """Until it is `mended`, an event's `fate` says what a step does with it."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.calls, self.mended, self.sent, self.ids, self.times = Counter(), False, [], [], []
        self.unrelated = []  # live events beside a bounded replay, which are not counted
        super().__init__(self._app())

    def chance(self, share):
        return self.random.random() < share

    def live(self):
        """Up to the moment before a replay."""
        for _ in range(self.random.randint(2, 4)):
            self.times.append(self.now)
            self.publish(self.random.randint(3, 9))
            self.run()
            self.advance(self.random.choice(["1s", "30s", "10m"]))
        if self.chance(0.2):
            self.pause(tag="outreach")
            self.publish(4)
            self.run()
            self.advance("10m")
            if self.chance(0.5):
                self.resume(tag="outreach", discard_older="5m")
                self.run()
        self._decide_some()
        self.run()
        self.mended = True
        if self.chance(0.5):
            self.stop()
            self._decide_some()
        self.request, read = self._request(), len(self.ids)
        if self.chance(0.3):
            self.publish(4, repeats=0 if self.bounded else 0.15)
            self.unrelated = self.ids[read:] if self.bounded else []
            if not self.options["partitioned"] and self.chance(0.5):
                self.mended = False
                with suppress(SemelError):
                    self.crash("after_routing")
                self.mended = True
        self.calls.clear()

    @property
    def bounded(self):
        return len(self.request) > 1

    def _request(self):
        """The arguments of a replay."""
        early, late = sorted(self.random.sample(self.times, 2))
        bounds = {"until": late, "where": "n < `3`", "rate": "2/s", "resume": False}
        chosen = {name: value for name, value in bounds.items() if self.chance(0.2)}
        return {"since": early if self.chance(0.3) else "earliest"} | chosen

    def play_out(self):
        """Until nothing more would happen."""
        self.run()
        self.resume()
        self.advance("1h")

    def publish(self, count, repeats=0.15):
        for _ in range(count):
            lane = self.random.choice("abcd")
            if self.sent and self.chance(repeats):
                lane, record = self.random.choice(self.sent)
            elif self.chance(0.05):
                record = b"{"
            elif self.options["split"]:
                record = {"items": [self._event(lane) for _ in range(self.random.randint(0, 3))]}
            else:
                record = self._event(lane)
            self.sent.append((lane, record))
            self.send(record, key=lane)

    def _decide_some(self):
        forget = partial(self.forget, allow_repeat=True)
        for id in self.random.sample(self.ids, min(4, len(self.ids))) if self.chance(0.5) else ():
            with suppress(SemelError):  # it does not apply to this event
                self.random.choice([forget, forget, forget, self.retry, self.release, self.discard, self.erase])(id)

    def _event(self, lane):
        pick, id = self.random.choice, len(self.ids)
        self.ids.append(id)
        fate = {pick(self.steps): pick(["fail"] * 5 + ["hold", "crash"])} if self.chance(0.3) else {}
        return {"id": id, "lane": lane, "n": self.random.randrange(4), "fate": fate}

    def _app(self):
        app = semel.App("shop", broker="127.0.0.1:1", partitions=self.random.randint(1, 3))
        ordered = self.chance(0.85)
        self.options = {
            "order_by": "lane" if ordered else None,
            "partitioned": ordered and self.chance(0.3),
            "on_failure": "continue" if self.chance(0.25) else "block",
            "split": "items" if self.chance(0.2) else None,
            "when": "n != `3`" if self.chance(0.2) else None,
        }
        pipeline = app.pipeline("orders", topic="orders", key="id", remember="30d", start="earliest", **self.options)
        self.steps = [f"s{number}" for number in range(self.random.randint(1, 3))]
        for index, name in enumerate(self.steps):
            if ordered and self.chance(0.08):
                pipeline.step(f"guard{index}", OnlyHigher(value="n", verdict=self.random.choice(["skip", "hold"])))
            self._add(pipeline, name, self._step_options(index, ordered))
        return app

    def _step_options(self, index, ordered):
        options = {"attempts": 1, "tags": ["outreach"] if index == len(self.steps) - 1 else []}
        if self.chance(0.35):
            on_results = ["result('s0') == `1`", lambda event: event.results["s0"] == 1] if index else []
            options["when"] = self.random.choice(["n > `0`", lambda event: event.value["n"] < 2, *on_results])
        if ordered and self.chance(0.2):
            options["once_per"] = "n"
        if self.chance(0.3):
            options["debounce" if ordered and self.chance(0.6) else "delay"] = "1m"
        return options

    def _add(self, pipeline, name, options):
        def call(event):
            self.calls[name] += event.value["id"] not in self.unrelated
            match None if self.mended else event.value["fate"].get(name):
                case "fail":
                    return semel.Reject("it is broken")
                case "hold":
                    return semel.Hold("look at it")
                case "crash":
                    return RuntimeError("nobody knows")
            return event.value["n"] % 2

        async def one(event):
            if isinstance(result := call(event), Exception):
                raise result
            return result

        async def many(events):
            return [semel.Reject("no") if type(each) is RuntimeError else each for each in map(call, events)]

        class Bulk(BatchStep):
            async def run_batch(self, events):
                for event in events:
                    await one(event)

        match self.random.randrange(5):
            case 0:
                pipeline.idempotent(name, **options)(one)
            case 1:
                pipeline.keyed(name, window="1d", **options)(one)
            case 2:
                pipeline.unsafe_to_repeat(name, **options)(one)
            case 3:
                pipeline.batch(name, kind="idempotent", **options)(many)
            case 4:
                pipeline.step(name, Bulk(), **options)
