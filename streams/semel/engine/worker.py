"""All of an app's pipelines in one process. Whatever manages the group tells it which partitions are its own."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import AsyncExitStack

from semel.core.errors import ConfigError, within
from semel.core.settings import MIB, Settings
from semel.engine.clock import Clock
from semel.engine.control.announcer import Announcer
from semel.engine.control.lease import Lease, Membership
from semel.engine.control.poller import Poller
from semel.engine.control.topic import Control
from semel.engine.group.protocol import Roles
from semel.engine.host import Host, Shared
from semel.engine.runner import Runner
from semel.engine.upkeep import Upkeep
from semel.layout import prepare
from semel.log import LogError
from semel.log.trouble import Trouble
from semel.pipeline.pipeline import Pipeline
from semel.pipeline.resources import Resources
from semel.pipeline.step import Context
from semel.pipeline.switches import PauseWhen, check_pause_when

_SWITCH_INTERVAL = 0.25
_LEAST_GRACE, _LAST_COMMIT = 25.0, 5.0
#: The weight of events that a worker holds in memory, and the least and most for one partition.
_BUDGET, _LEAST, _MOST = 16 * MIB, 64 << 10, 2 * MIB
_USUAL_WEIGHT = 1 << 10


class Worker:
    def __init__(
        self,
        host: Host,
        settings: Settings,
        pipelines: Sequence[Pipeline],
        is_member: Membership,
        resources: Resources | None = None,
        pause_when: Sequence[PauseWhen] = (),
    ) -> None:
        check_pause_when(pause_when, pipelines)
        self._clock = Clock(host.now)
        self._host = host = dataclasses.replace(host, now=self._clock.now)
        self._settings = settings
        self._pipelines = pipelines
        self._resources = resources or Resources()
        self._lease = Lease(is_member, settings.session_timeout, self._clock)
        self._trouble = Trouble()
        self._exits = AsyncExitStack()
        self.control = Control(host.log, settings.control_topic, self._lease)
        self.upkeep: Upkeep | None = None
        self.pollers = [Poller(each, self._lease) for each in pause_when]
        self._announcer = Announcer(
            host, settings.audit_topic, self.control, self.pollers, lambda: bool(self.upkeep and self.upkeep.leads)
        )
        self.runners: dict[str, Runner] = {}
        #: Whether it has an assignment, which may be empty, and no rebalance is under way.
        self.assigned = False

    async def start(self, other_topics: Collection[str] = ()) -> None:
        """Open the resources and the steps, and prepare the topics. `other_topics` are those that plain agents read."""
        settings = self._settings
        await self._resources.open()
        self._exits.push_async_callback(self._resources.close)
        for pipeline in self._pipelines:
            await self._exits.enter_async_context(await open_steps(settings, pipeline))
        layouts = await prepare(self._host.log, settings, self._pipelines, other_topics)
        await self.control.catch_up()
        for name, layout in layouts.items():
            shared = Shared(self._host, layout.pipeline, settings, self._lease, self.control, self._clock)
            self.runners[name] = Runner(self._host, layout, shared, self._trouble)
        if self.runners:
            self.upkeep = Upkeep(self._host, self.control, list(self.runners.values()))
            await self.upkeep.begin()

    async def serve(self) -> None:
        """Keep the lease fresh. Run it beside each runner's `serve`."""
        await asyncio.gather(
            self._repeat(self.control.catch_up, lambda: _SWITCH_INTERVAL),
            self._repeat(self._lease.confirm_membership, self._until_next_confirmation),
            self._resources.watch(),
            self._announcer.serve(),
            *(poller.serve() for poller in self.pollers),
            *([self.upkeep.serve()] if self.upkeep else []),
        )

    def assign(self, roles: Roles, *, restart: bool = False) -> None:
        """Partitions that stay run on, unless `restart` has them taken over afresh. Those that go begin to drain."""
        owned = {name: [*each.values()].count("owner") for name, each in roles.items()}
        share = _BUDGET // max(1, sum(owned.values()))
        for name, runner in self.runners.items():
            # An event that gets a claim has an entry too, which weighs more. One that waits gains nothing by room.
            stages = runner.layout.pipeline.stages
            parts = max(8 if stage.wait else 1 if stage.kind == "idempotent" else 3 for stage in stages)
            budget = min(max(share // parts, _LEAST), _MOST)
            # There is room for one batch to fill while another is in its call.
            in_batches = 2 * _USUAL_WEIGHT * sum(stage.batch_size for stage in stages)
            budget = max(budget, in_batches // max(1, owned.get(name, 0)))
            runner.assign(roles.get(name, {}), budget, restart=restart)
        self._announcer.rebalanced()
        self.assigned = True

    def await_assignment(self) -> None:
        """A rebalance has begun. Its partitions run on meanwhile."""
        self.assigned = False

    async def drain(self, timeout: float) -> None:
        """Give up every partition, after the calls that are running or after `timeout` seconds."""
        self.assigned = False
        await asyncio.gather(*(runner.drain(timeout) for runner in self.runners.values()))

    async def is_idle(self) -> bool:
        """Whether nothing is left to read or retry. A `pause_when` that cannot be read is an outage, so it waits."""
        try:
            await self.control.catch_up()
            # Twice, because one pipeline may have published to another's topic in the meantime.
            for runner in [*self.runners.values()] * 2:
                if not (self.assigned and await runner.is_idle()):
                    return False
        except LogError as error:
            self._trouble.report(error)
            return False
        return self.assigned and self._announcer.idle and not any(poller.failure for poller in self.pollers)

    async def stop(self) -> None:
        await self.drain(0)
        for runner in self.runners.values():
            runner.close()
        await self._exits.aclose()

    def _until_next_confirmation(self) -> float:
        """A rebalance can overtake the question. Partitions that stay must not wait long for the next."""
        usual = self._settings.session_timeout / 5
        return usual if self._lease.is_member else min(usual, _SWITCH_INTERVAL)

    async def _repeat(self, chore: Callable[[], Awaitable[object]], interval: Callable[[], float]) -> None:
        while True:
            try:
                await chore()
            except LogError as error:
                self._trouble.report(error)
            await asyncio.sleep(interval())


def default_grace(pipelines: Iterable[Pipeline]) -> float:
    """How long a stopping worker waits: any call gets its whole timeout, and then its outcome a commit."""
    return max([_LEAST_GRACE, *(pipeline.longest_call + _LAST_COMMIT for pipeline in pipelines)])


async def open_steps(settings: Settings, pipeline: Pipeline, *, dry_run: bool = False) -> AsyncExitStack:
    """Open a pipeline's steps, which check their targets. The stack closes them."""
    if not pipeline.stages:
        raise ConfigError(
            f'pipeline "{pipeline.name}" has no steps, so it would mark events done for nothing. Add one.'
        )
    async with AsyncExitStack() as stack:
        for stage in pipeline.stages:
            names, limits = (settings.name, pipeline.name, stage.name), (stage.concurrency, stage.timeout)
            envelope = "debezium" if pipeline.source_format.envelope else None
            context = Context(*names, *limits, pipeline.remember, dry_run, pipeline.registry, envelope, pipeline.blocks)
            stack.push_async_callback(stage.step.close)
            with within(f'pipeline "{pipeline.name}", step "{stage.name}"'):
                await stage.step.open(context)
        return stack.pop_all()
