"""Operations on the engine in memory."""

import semel
from semel.operations.adoption import Adoption
from semel.operations.lookup import opened
from semel.operations.rehearsal import rehearse
from semel.operations.replay import parse_start, plan, start_replay
from semel.operations.story import Teller
from semel.testing import Simulation


def shop(name="orders", *, app=None, step=None, **options):
    made = semel.App("shop", broker="127.0.0.1:1", **{"partitions": 3} | (app or {}))
    defaults = {"topic": "orders", "key": "id", "remember": "1d", "start": "earliest"}
    pipeline = made.pipeline(name, **defaults | options)
    pipeline.idempotent("save")(lambda event: None)
    pipeline.unsafe_to_repeat("email", tags=["outreach"], **step or {})(lambda event: None)
    return made


class Desk(Simulation):
    """Its first step and its second are replaced, and it is its own `Survey`."""

    def __init__(self, app):
        super().__init__(app)
        self.log, self.wait, self.live = self._world.log, self._world.wait, set()
        self.saved, self.emailed, self.broken = [], [], set()
        self._stand_in()

    def _stand_in(self):
        async def save(event):
            if event.key[0] in self.broken:
                raise semel.Reject("it is broken")
            self.saved.append(event.key[0])

        async def email(event):
            self.emailed.append(event.key[0])

        [self.pipeline] = self._pipelines.values()
        self.settings = self._settings
        self.replace("save", save)
        self.replace("email", email)

    def deploy(self, app):
        """Another version of the app, on the same Kafka."""
        self.stop()
        self._settings = self._world.settings = app.settings
        self._pipelines = self._world.pipelines = app.pipelines
        self._stand_in()

    def thaw(self):
        """Let the worker go on during the test's own errands, and return it."""

        async def arm():
            self._world.machine.arm(None)

        self.wait(arm())
        return self._world.machine

    def publish(self, *events):
        """Over all partitions, with or without a first run."""
        self._world._has_run, had = True, self._world._has_run
        for number, event in enumerate(events):
            self.send(event, key=str(number))
        self._world._has_run = had

    def publish_ids(self, ids):
        self.publish(*({"id": id} for id in ids))

    def ends(self, topic="orders"):
        return self.wait(self.log.offsets(self.log.records(topic), -1))

    def dry_run(self, since="earliest"):
        now, arguments = self._world.loop.now, (self.log, self.settings, self.pipeline)
        spans = self.wait(plan(*arguments, parse_start(since, self.pipeline, now())))
        return self.wait(rehearse(*arguments, spans, now=now))

    def start_replay(self, since="earliest", **who):
        now = self._world.loop.now
        start = parse_start(since, self.pipeline, now())
        return self.wait(start_replay(self.log, self.settings, self.pipeline, start, now=now, **who))

    def adoption(self, **options):
        return Adoption(self.log, self, self.settings, self.pipeline, now=self._world.loop.now, **options)

    def adopt(self, group="old", **options):
        return self.wait(self.adoption().from_group(group, **options))

    async def is_live(self, group):
        return group in self.live or (group == "shop" and self._world.machine is not None)

    async def topics(self):
        return list(self.log._topics)


def names(numbers):
    return sorted(map(str, numbers))


async def show(log, settings, pipeline, key):
    async with opened(log, settings, [pipeline]) as lookup:
        [story] = await Teller(log, settings, pipeline, lookup).stories([key])
    return story
