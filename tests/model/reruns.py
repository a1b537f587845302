"""An operator who reruns steps, replays, redrives and cancels, and what the receivers must show for it in the end."""

import asyncio
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

from semel.core.audit import timestamp
from semel.core.commands import Command
from semel.core.errors import SemelError
from semel.ledger.formats import REPAIR
from semel.ledger.repairs import RepairState
from semel.operations.dead_letters.planner import Redrive
from semel.operations.dead_letters.redrive import redrive
from semel.operations.repair.progress import cancel
from semel.operations.repair.rerun import Rerun, rerun
from semel.operations.repair.trail import Window
from semel.operations.replay.course import Plan
from semel.operations.replay.request import Request
from tests.model.network import Network

ONCE = ("mail", "charge")
#: Each as semel reads it, and as the model does.
FILTERS = {
    None: lambda event: True,
    "lane == `0`": lambda event: event["lane"] == 0,
    "wants_put": lambda event: event["wants_put"],
    "id < `8`": lambda event: event["id"] < 8,
}
_EXCUSES = "no worker has run|the registry is down"


@dataclass
class Asked:
    """`due` and `allowed` have pairs of a step and an event's id. Events go on while it is planned, so they differ."""

    rerun: Rerun | Request | Redrive
    due: set
    allowed: set = field(default_factory=set)
    id: str | None = None
    cancelled: bool = False


class Reruns:
    def __init__(self, world):
        self.world = world
        self.asked = []
        self._commands = []

    @property
    def states(self):
        return [
            RepairState.decode(value) for (_, key), value in self.world.left_in("open").items() if key[:1] == REPAIR
        ]

    def start(self):
        world, chance, now = self.world, self.world.random, self.world.loop.now()
        stages = [stage for stage in world.pipeline.stages if stage.first_name not in ("count", "added")]
        names = {stage.first_name for stage in chance.sample(stages, chance.randint(1, len(stages)))}
        times = sorted(chance.choice([*world.sent_at.values(), now]) + chance.random() for _ in range(2))
        since, until = chance.choice([0, min(times[0], now) - 1]), chance.choice([Window().until, times[1] + 2])
        asked = Rerun(
            [stage.name for stage in stages if stage.first_name in names],
            Window(since, until),
            where=chance.choice([None, *FILTERS]),
            rate=chance.choice([None, None, 3, 20]),
            allow_repeat=chance.random() < 0.8,
            allow_overwrite=True,  # each step has a target of its own
            by="model",
        )
        self._commands.append(asyncio.create_task(self._run(asked, chance.choice([0, 0, 0.5, 3, 10]))))

    def replay(self):
        """A bounded one. All that it may do is resume failed events, so the world's own checks cover it."""
        world, chance = self.world, self.world.random
        bounds = {"where": chance.choice([*FILTERS]), "rate": chance.choice([5, 100]), "resume": chance.random() < 0.5}

        request = Request.parse(world.pipeline, world.loop.now(), "earliest", **bounds)

        async def command(line):
            plan = await Plan.make(line, world.settings, request, world.loop.now)
            await plan.start(line, None, by="model")

        self._commands.append(asyncio.create_task(self._repair(request, command)))

    def redrive(self):
        world, asked = self.world, Redrive(rate=self.world.random.choice([None, 3]), by="model")
        command = partial(redrive, settings=world.settings, pipeline=world.pipeline, asked=asked, now=world.loop.now)
        self._commands.append(asyncio.create_task(self._repair(asked, command)))

    async def cancel(self):
        world, ended = self.world, {state.id for state in self.states if state.ended}
        if started := [each for each in self.asked if each.id]:
            asked = next((each for each in started if each.id not in ended and not each.cancelled), started[-1])
            status = await cancel(world.log, world.settings, world.pipeline, asked.id, by="model", now=world.loop.now)
            asked.cancelled |= status.ended is None

    async def sent(self):
        await asyncio.gather(*self._commands)

    def check(self):
        receivers, waived, states = self.world.receivers, self.world.waived, self.states
        assert {state.id for state in states} == {each.id for each in self.asked if each.id}, "every rerun starts"
        assert not [state for state in states if state.error or not state.ended], "every rerun comes to its end"
        for asked in self.asked:
            counts = receivers.again[asked.id or "none, as it found no events"]
            once = {effect: n for effect, n in counts.items() if effect[0] in ONCE}
            assert not {effect for effect, n in once.items() if n > 1}, f"rerun: doubled by {asked}"
            assert not once.keys() - asked.allowed, f"rerun: unasked {once.keys() - asked.allowed} by {asked}"
            lost = {effect for effect in asked.due if not counts[effect] and effect not in waived[asked.id]}
            assert asked.cancelled or not lost, f"rerun: lost {lost} by {asked}"
        for (step, lane), writes in receivers.writes.items():
            if step not in ONCE:
                self._check_target(step, lane, [write[1:] for write in writes])

    def _check_target(self, step, lane, writes):
        """A step that an operator has released may or may not have written. If it was a rerun's, that is on them."""
        events, waived = self.world.events, self.world.waived
        live, in_place = [], self._in_place()
        for id, by in writes:
            if by is None and not (id in in_place and live and id < live[-1]):
                live.append(id)
        without = min(live[-1:] + ([id for id in live if (step, id) not in waived[None]] or [-1])[-1:])
        let_go = [id for by in waived if by for each, id in waived[by] if each == step and events[id]["lane"] == lane]
        assert max([writes[-1][0], *let_go]) >= without, f"rerun: older, at {step} in lane {lane}: {writes}"

    def _in_place(self):
        """The redriven events, which must not undo later ones. One that was set aside runs late, as any does."""
        world = self.world
        stuck = world.audited("failed", "held", "in_doubt") if world.shape.on_failure == "continue" else set()
        return world.audited("redriven") - stuck

    async def _repair(self, asked, command):
        """One that has no effect of a keyed or unsafe step to repeat."""
        line = _Line(self.world, self.world.random.choice([0, 3]), lambda: None)
        try:
            await command(line)
        except SemelError as error:
            if not re.search(_EXCUSES, str(error)):
                raise
        else:
            self.asked.append(Asked(asked, set(), id=line.started))

    async def _run(self, asked, delay):
        world = self.world
        record = Asked(asked, self._accepted(asked, surely=True))
        line = _Line(world, delay, lambda: record.allowed.update(self._accepted(asked, surely=False)))
        refused = not asked.allow_repeat and bool(self._steps(asked) & {*ONCE})
        try:
            await rerun(line, world.settings, world.pipeline, asked, now=world.loop.now)
        except SemelError as error:
            excuses = f'{_EXCUSES}|has yet to end, and calls "(e?mail|charge)"'
            if not re.search("--allow-repeat" if refused else excuses, str(error)):
                raise
        else:
            assert not refused, "rerun: it repeats an effect without allow_repeat"
            record.id = line.started
            self.asked.append(record)

    def _accepted(self, asked, *, surely):
        """A step goes by the time of its audit record. One that has none goes by another of its event's."""
        since, until = timestamp(asked.window.since), timestamp(min(asked.window.until, 1e11))
        steps, did, own, others = self._steps(asked), set(), defaultdict(list), defaultdict(list)
        for line in self.world.watch.audit:
            decided = line["outcome"] == "release" or (line["outcome"], line.get("verdict")) == ("resolve", "done")
            if line.get("rerun") or not (decided or line["outcome"] in ("step_done", "step_skipped", "completed")):
                continue
            id, step = int(line["key"][0]), (line.get("step") or "").replace("email", "mail")
            if FILTERS[asked.where](self.world.events[id]):
                did |= {(each, id) for each in (steps & {step} if step else steps)}
                if not decided:
                    own[step, id].append(inside := since <= line["at"] < until)
                    others[id].append(inside)
        if not surely:
            return {(step, id) for step, id in did if any(own[step, id] or others[id])}
        effects, skipped = self.world.receivers.effects, self.world.superseded()
        called = {(step, id) for step, id in did if effects[step, id] and (step != "nudge" or id not in skipped)}
        return {(step, id) for step, id in called if any(own[step, id]) or (own["", id] and all(others[id]))}

    def _steps(self, asked):
        return {name.replace("email", "mail") for name in asked.steps}


class _Line(Network):
    """The command's way to Kafka. It is slow, and slowest for the record that starts the rerun."""

    def __init__(self, world, delay, planned):
        super().__init__(world, None)
        self._delay, self._planned = delay, planned
        self.started = None

    async def append(self, records):
        for place, [(_, value, _), *_] in records.items():
            if place.topic == "app-control":
                self._planned()
                await asyncio.sleep(self._delay)
                self.started = Command.decode(value).id
        return await self.request(lambda: self._world.log.append(records))

    def cursor(self, place, offset, size=None):
        return self._world.log.cursor(place, offset)

    async def _leg(self):
        await asyncio.sleep(self._world.random.choice([0, 0.002, 0.02]))
