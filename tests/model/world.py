"""A whole deployment in virtual time: what can be done to it, and what must be true of it in the end."""

import asyncio
import copy
import itertools
import json
import random
from collections import Counter, defaultdict
from dataclasses import dataclass

from semel.core import keys
from semel.core.commands import Command, Target
from semel.core.settings import Settings
from semel.ledger.formats import REDRIVEN, REPAIR
from semel.log import LogError, TopicPartition
from semel.testing.log import MemoryLog
from semel.waiting import set_within
from tests.model.group import PARTITIONS, SESSION_TIMEOUT, Group
from tests.model.receivers import AMOUNT, CONCURRENCY, DEBOUNCE, DEBOUNCE_MAX, REMEMBER, SIZE, TIMEOUT, Receivers
from tests.model.reruns import Reruns
from tests.model.watch import Watch

GARBAGE = [b"", b"\xff", b"[]", b'{"id": null}', b'{"id": 1e999}', b'{"id": "\\ud83d"}', b"[" * 500, None]


@dataclass(frozen=True)
class Shape:
    steps: tuple[str, ...]
    partitioned: bool
    on_failure: str
    verify: bool
    registry: bool = False  # whether `format` is a function that asks one
    batches: bool = False  # whether the functions take many events at once
    workers: int = 2


class World:
    transient = LogError

    def __init__(self, loop, shape, seed):
        self.loop, self.shape, self.random = loop, shape, random.Random(seed)
        self.log = MemoryLog(loop.now)
        self.settings = Settings("app", partitions=PARTITIONS, session_timeout=SESSION_TIMEOUT)
        self.watch, self.receivers, self.group = Watch(self), Receivers(self), Group(self)
        self.pipeline = self.receivers.pipeline(shape, 0)
        self.reruns = Reruns(self)
        self.flakiness = self.outage_until = 0
        self.crashes = []
        self.events = {}
        self.sent_at = {}
        self._late = {}  # by id, the positions of the events that are invalid until a fix
        self._old_disks = []
        self._deployed = False
        self._copies = itertools.count()
        self.waived = defaultdict(set)  # by rerun, (step, id): an operator let the event pass without this effect

    async def start(self):
        await self.log.create("in", PARTITIONS, None, {})
        await self.log.create("out", 1, None, {})
        self._coordinator = asyncio.create_task(self.group.coordinate())
        for _ in range(self.shape.workers):
            self.group.join({})

    # What can be done to it. Each takes one number, which picks among the possible targets.

    async def send(self, n):
        for _ in range(1 + n % 12):
            id, lane = len(self.events), self.random.randrange(1 + n % 5)
            self.events[id] = {"id": id, "lane": lane, "wants_put": self.random.random() < 0.7}
            self.sent_at[id] = self.loop.now()
            self._produce(lane % PARTITIONS, self._encoded(id))
            if self.shape.registry and n % 3 == 0 and self.random.random() < 0.3:
                self.receivers.unreadable.add(id)
                self._late[id] = lane % PARTITIONS, self.watch.history["in", lane % PARTITIONS][-1].offset

    async def repeat(self, n):
        for id in self.random.choices(list(self.events), k=1 + n % 6) if self.events else []:
            if self.loop.now() < self.sent_at[id] + REMEMBER and id not in self._late:
                # A copy on another partition could arrive first, and then the lane's order is not ours to know.
                anywhere = not self.shape.partitioned and any(id == done for _, done in self.receivers.effects)
                partition = n if anywhere else self.events[id]["lane"]
                self._produce(partition % PARTITIONS, self._encoded(id))

    async def send_garbage(self, n):
        self._produce(n % PARTITIONS, GARBAGE[n % len(GARBAGE)])

    async def wait(self, n):
        await asyncio.sleep([0.01, 0.05, 0.15, 0.4, 1, 2.5, 6][n % 7])

    async def wait_out_remember(self, n):
        await asyncio.sleep(8)
        for _ in range(1 + n % 2):
            self.loop.skip(REMEMBER * 0.7)
            await asyncio.sleep(9)

    async def kill(self, n):
        member = self._pick(n)
        if not member.network.failed:
            bound = CONCURRENCY * (SIZE if self.shape.batches else 1)
            self.watch.require(self.watch.in_doubt_by(member.process) <= bound, "7: the bound on doubt")
        member.process.kill()
        self.group.silence(member)
        self._old_disks.append(_copied(member.disk))
        self.group.join([member.disk, {}, _copied(self.random.choice(self._old_disks))][n % 3])

    async def freeze(self, n):
        member = self._pick(n)
        if member.silent_since is None:
            member.process.frozen = True
            self.group.silence(member)
            self.loop.call_later([1, 4, 9, 45][n % 4], self.thaw, member)

    async def cut_off(self, n):
        """It runs on, but cannot reach Kafka, and the group drops it."""
        member, seconds = self._pick(n), [4, 6, 20][n % 3]
        if member.silent_since is None:
            member.network.cut_until = self.loop.time() + seconds
            self.group.silence(member)
            self.loop.call_later(seconds, self.thaw, member)

    async def rebalance(self, n):
        self.group.changed.set()

    async def deploy(self, n):
        for member in self.group.living:
            member.process.kill()
            self.group.silence(member)
        self.pipeline, self._deployed = self.receivers.pipeline(self.shape, 1), True
        self.group.join({})
        self.group.join({})

    async def roll(self, n):
        """One worker is replaced by either version, so that the two run side by side."""
        self.pipeline = self.receivers.pipeline(self.shape, n % 2)
        self._deployed |= n % 2
        await self.kill(n // 2)

    async def rewind(self, n):
        self.log.set_offsets("app", {TopicPartition("in", number): 0 for number in range(PARTITIONS)})
        self.group.changed.set()

    async def compact(self, n):
        self.log.compact()

    async def upset_kafka(self, n):
        self.flakiness = [0, 0.01, 0.05][n % 3]
        self.outage_until = self.loop.time() + [0, 0.2, 2][n // 3 % 3]

    async def upset_receivers(self, n):
        self.receivers.trouble = [0, 0.1, 0.3, 0.6][n % 4]

    async def upset_registry(self, n):
        self.receivers.registry_down_until = self.loop.time() + [0.1, 1, 8][n % 3]

    async def rerun(self, n):
        for _ in range(20):  # or most would find no events
            if not self.receivers.writes:
                await asyncio.sleep(0.5)
        await self.wait(n)
        for _ in range(1 + (n % 4 == 0)):
            self.reruns.start()

    async def replay(self, n):
        self.reruns.replay()

    async def redrive(self, n):
        """After a fix for the events that have become dead letters."""
        invalid = {tuple(line["source"].values()) for line in self.watch.audit if line["outcome"] == "invalid"}
        self.receivers.unreadable -= {id for id, position in self._late.items() if ("in", *position) in invalid}
        self.reruns.redrive()

    async def cancel(self, n):
        """Often after a crash that follows a rerun's effect, which the next owner then knows nothing of."""
        if n % 2:
            self.receivers.rerunning.clear()
            if await set_within(self.receivers.rerunning, 4):
                for _ in self.group.living:
                    await self.kill(n % 3)
        await self.reruns.cancel()

    async def decide(self, n):
        """As a careful operator: look at the receiver, and then say what happened."""
        for entry in self.watch.entries:
            if not entry.stuck or self.loop.now() <= max(entry.not_before, entry.since + TIMEOUT):
                continue
            id, step, done = int(entry.key[0]), entry.step.replace("email", "mail"), None
            rerun = entry.rerun and entry.rerun.repair
            action = {"failed": "retry", "held": "release", "in_doubt": "resolve"}[entry.status]
            if entry.step in entry.claims and action != "release":
                action = "resolve"
                done = self.receivers.again[rerun][step, id] > 0
            elif action == "release":
                self.waived[rerun].add((step, id))
            lane = self.events[id]["lane"]
            routed_to = keys.partition_of(keys.digest(entry.lane), PARTITIONS)
            command = Command(
                action,
                "model",
                self.loop.now(),
                pipeline="p",
                partition=lane % PARTITIONS if self.shape.partitioned else routed_to,
                id=f"{self.random.getrandbits(64):x}",
                events=[Target(entry.key, entry.id.hex(), entry.revision)],
                done=done,
            )
            if await self.log.topics(["app-control"]):
                self.log.write({TopicPartition("app-control", 0): [(None, command.encode(), [])] * (1 + n % 2)})

    # What must be true in the end.

    async def heal(self):
        self.flakiness = self.outage_until = self.receivers.trouble = self.receivers.registry_down_until = 0
        await self.reruns.sent()
        await self._until_idle()
        self._check_only_blocked_lanes_wait()
        for _ in range(200):
            if any('no step "added"' in (state.waits or "") for state in self.reruns.states):
                await self.deploy(0)  # a redrive was planned with the version that was then rolled back
            elif not self.watch.entries:
                break
            await asyncio.sleep(TIMEOUT + 1)
            await self.decide(0)
            await self._until_idle()

    def check(self):
        watch, effects = self.watch, self.receivers.effects
        assert not [error for error in self.crashes if "no longer has" in str(error)], "15: a version is refused"
        if self.crashes:
            raise self.crashes[0]
        assert not watch.broken, watch.broken[:3]
        assert not watch.entries, "every event can be brought to its end"
        assert not watch.unaudited(), "10: every record is audited"
        assert not [line for line in watch.audit if "registry" in str(line)], "14: an outage is blamed"
        accepted = self.events.keys() - (self._late.keys() - self.audited("redriven", "step_done", "completed"))
        assert not {id: missing for id in accepted if (missing := self.missing(id))}, "nothing is lost"
        assert not {key: n for key, n in effects.items() if n > 1 and key[0] in ("mail", "charge")}, (
            "7, 8, 9, 13, 15: doubled"
        )
        completed = Counter(int(line["key"][0]) for line in watch.audit if line["outcome"] == "completed")
        assert completed == Counter(accepted), "4, 9: each event completes once"
        if "count" in self.shape.steps:
            published = Counter(int(record.value) for record in watch.history[TopicPartition("out", 0)])
            assert published == Counter(id for id in accepted if ("count", id) not in self.waived[None])
        if "nudge" in self.shape.steps:
            self._check_debounce()
        if self.shape.on_failure == "block":
            for (step, lane), ids in self.receivers.arrivals.items():
                punctual = [id for id in ids if id not in self._late]
                assert punctual == sorted(punctual), f"6: {step} saw lane {lane} in order"
        self.reruns.check()
        left = [key for _, key in self.left_in("open") if len(key) > 1 and key[:1] not in (REPAIR, REDRIVEN)]
        assert not left, f"nothing of an event, a lane or a journal is left behind in `open`: {left}"
        assert not watch.rerun_ids & {key for _, key in self.left_in("seen")}, "nor of a rerun in `seen`"

    def left_in(self, changelog):
        """By partition and key."""
        histories = ((place, records) for place, records in self.watch.history.items() if changelog in place.topic)
        latest = {(place.partition, record.key): record.value for place, records in histories for record in records}
        return {key: value for key, value in latest.items() if value is not None}

    def missing(self, id):
        unwanted = ["count"] if self.events[id]["wants_put"] else ["count", "put", "copy"]
        unwanted += ["nudge"] if id in self.superseded() else []
        wanted = [step for step in self.shape.steps if step not in unwanted]
        return [step for step in wanted if not self.receivers.effects[step, id] and (step, id) not in self.waived[None]]

    async def stop(self):
        self._coordinator.cancel()
        for member in self.group.members:
            member.process.kill()
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def superseded(self):
        return self.audited("step_skipped")

    def audited(self, *outcomes):
        """The ids of the live events that have had one of these."""
        lines = (line for line in self.watch.audit if line["outcome"] in outcomes and not line.get("rerun"))
        return {int(line["key"][0]) for line in lines}

    def _check_debounce(self):
        lanes, skipped, sent = defaultdict(list), self.superseded(), self.sent_at
        for id, event in self.events.items():
            lanes[event["lane"]].append(id)
        for ids in lanes.values() if self.shape.on_failure == "block" else ():
            if self._late.keys() & ids:
                continue
            began = None
            for id, later in zip(ids, [*ids[1:], None], strict=True):
                began = sent[id] if began is None else began
                early = -1 if later is None else min(sent[id] + DEBOUNCE, began + DEBOUNCE_MAX) - sent[later]
                if abs(early) > 0.005 and not self._deployed:  # records' times are rounded
                    assert (id in skipped) == (early > 0), f"debounce: event {id} of {ids}"
                began = began if id in skipped else None
            assert ids[-1] not in skipped, "debounce: a lane's last event runs the step"

    def _check_only_blocked_lanes_wait(self):
        lanes = defaultdict(list)
        for entry in self.watch.entries:
            lanes[entry.lane].append(entry)
        for entries in lanes.values():
            blocks = (self.shape.on_failure == "block" or (entry.rerun and entry.rerun.blocks) for entry in entries)
            waiting = entries[: next(itertools.compress(itertools.count(1), blocks), None)]
            heir = next((n for n, entry in enumerate(entries) if n and not entry.rerun), 0)
            if waiting[0].step == "nudge" and any(entry.stuck for entry in entries[1 : heir + 1]):
                continue  # it waits to see whether the next live one gets there
            self.watch.require(all(entry.stuck for entry in waiting), f"6: {waiting} wait, and are not stuck")

    async def _until_idle(self):
        for _ in range(600):
            await asyncio.sleep(1)
            living = self.group.living
            if self.crashes:
                return
            steady = self.group.stable and all(member.worker and member.silent_since is None for member in living)
            if not steady or any(runner.next_due for member in living for runner in member.worker.runners.values()):
                continue
            idle = all([await member.process.spawn(member.worker.is_idle()) for member in living])
            if idle and not any(runner.next_due for member in living for runner in member.worker.runners.values()):
                return
        raise AssertionError(f"it never becomes idle: {self.watch.entries}")

    def _encoded(self, id):
        return f'{json.dumps(self.events[id])[:-1]}, "copy": {next(self._copies)}, "amount": {AMOUNT}}}'.encode()

    def _produce(self, partition, value):
        records = {TopicPartition("in", partition): [(None, value, [])]}
        self.watch.wrote(records, self.log.write(records))

    def _pick(self, n):
        return self.group.living[n // 4 % len(self.group.living)]

    def thaw(self, member):
        if not member.process.dead:
            member.silent_since = None
            member.process.thaw()
            # It learns only from its next heartbeat that the group has moved on.
            self.loop.call_later(1, self.group.changed.set)


def _copied(disk):
    copies = {number: copy.copy(store) for number, store in disk.items()}
    for store in copies.values():
        store.data = dict(store.data)
    return copies
