"""What planning a repair needs to know of the ledger."""

from collections import Counter
from dataclasses import dataclass, field

from semel.core.errors import ConfigError, SemelError, within
from semel.core.event import Source
from semel.core.manifest import Manifest, check_change
from semel.core.settings import Settings
from semel.ledger.erasures import Erased
from semel.ledger.owners import Owners
from semel.ledger.placement import Placement
from semel.log import Log
from semel.operations.ledgers import Snapshot, add_queued_erasures, snapshots
from semel.pipeline.pipeline import Pipeline


@dataclass
class LedgerFacts:
    """Offsets are by `"topic/partition"`."""

    erased: Erased
    snapshots: list[Snapshot[Source]] = field(default_factory=list)  # with the sources of the open events
    barrier: dict[str, int] = field(default_factory=dict)
    judged: Counter[str] = field(default_factory=Counter)  # past the last record that any partition has judged
    owners: Owners = field(default_factory=Owners)  # of all partitions

    def placement(self, pipeline: Pipeline) -> Placement:
        return Placement.of(self.snapshots[0].progress, len(self.snapshots), partitioned=pipeline.partitioned)


async def ledger_of(log: Log, settings: Settings, pipeline: Pipeline) -> LedgerFacts:
    """Refuses a pipeline whose keys and lanes are not those of its workers."""
    facts = LedgerFacts(Erased(pipeline.key_version))
    async for snapshot in snapshots(log, settings, pipeline, lambda entry: entry.source):
        facts.snapshots.append(snapshot)
        facts.erased.load(snapshot.erasures.items())
        owners = Owners.decode(snapshot.owners)
        facts.owners.first_names |= owners.first_names
        facts.owners.last_steps |= owners.last_steps
        facts.barrier |= snapshot.progress.barrier
        facts.judged |= Counter(snapshot.progress.judged)
    if not (stored := {each.manifest for each in facts.snapshots if each.manifest}):
        raise SemelError(f'no worker has run the pipeline "{pipeline.name}" on this broker, so it has no events.')
    await add_queued_erasures(log, settings.control_topic, pipeline.name, facts.erased)
    wanted = pipeline.manifest(len(facts.snapshots))
    with within(f'pipeline "{pipeline.name}"'):
        for manifest in map(Manifest.decode, stored):
            check_change(pipeline.name, manifest, wanted)
            if manifest != wanted:
                raise ConfigError("its workers have yet to run with this key_version. Deploy it first.")
    return facts
