"""The invariants that must hold at every moment, checked on each transaction, local write and unsafe call."""

import json
from collections import defaultdict

from semel.engine.decode import router
from semel.ledger import formats
from semel.ledger.changes import Checkpoint
from semel.log import TopicPartition
from tests.model.receivers import rerun_of


class Watch:
    def __init__(self, world):
        self.world = world
        self.broken = []
        self.audit = []
        self.history = defaultdict(list)  # by place: all that was written, whatever was compacted or purged since
        self.claimers = {}  # by claim token
        self.rerun_ids = set()  # of their entries
        self._audited = set()
        self._routed = set()
        self._entries = {}

    def require(self, condition, invariant):
        if not condition:
            self.broken.append(f"at {self.world.loop.time():.2f}: {invariant}")

    @property
    def entries(self):
        """Those of a lane in its order."""
        return [entry for _, entry in sorted(self._entries.items())]

    def wrote(self, records, ends):
        for place, batch in records.items():
            first = ends.get(place, 0) - len(batch)
            written = [formats.Record(n, 0, *record) for n, record in enumerate(batch, first)]
            self.history[place] += written
            if place.topic.endswith("-lanes"):
                self._routed |= {(*source, r.offset) for source, run in router.unwrap(written) for r in run}

    def committed(self, process, records, offsets):
        changes = {key: value for place, batch in records.items() for key, value, _ in batch if "log" in place.topic}
        audit = [json.loads(value) for place, batch in records.items() for _, value, _ in batch if "audit" in place[0]]
        self.audit += audit
        self._audited |= {tuple(line["source"].values()) for line in audit if line["source"] and not line.get("rerun")}
        for key, value in changes.items():
            if key[:1] in (formats.ENTRY, formats.ASIDE):
                self._entries.pop(key, None)
                if value is not None:
                    entry = self._entries[key] = formats.Entry.decode(value)
                    if entry.rerun:
                        self.rerun_ids.add(entry.id)
                    for claim in entry.claims.values():
                        self.claimers.setdefault(claim.token, process)

        for line in audit:
            if line["outcome"] == "completed":
                seen = changes.get(formats.SEEN + self.world.pipeline.digest(tuple(line["key"])))
                self.require(seen and seen < formats.OPEN, "1: `completed` commits with its key")
                self.require(not self.world.missing(int(line["key"][0])), f"2: {line} has all its effects")
        self._check_offsets(offsets)

    def _check_offsets(self, offsets):
        safe = self._audited | {tuple(entry.source) for entry in self.entries if not entry.rerun}
        for place, position in offsets.items():
            passed = [record for record in self.history[place] if record.offset < position]
            if place.topic == "in":
                unsafe = {(*place, record.offset) for record in passed} - safe - self._routed
            else:
                unsafe = {(*source, r.offset) for source, run in router.unwrap(passed) for r in run} - safe
            self.require(not unsafe, f"3: the offset of {place} passes {unsafe}")

    def stored(self, store, number):
        checkpoint, truth = Checkpoint.read(store), {}
        for topic, offset in checkpoint.offsets.items():
            for record in self.history[TopicPartition(topic, number)]:
                truth.setdefault(record.key, set())
                if record.offset < offset:
                    truth[record.key].add(record.value)
        ahead = [key for key, value in store.data.items() if key != b"~" and value not in truth.get(key, ())]
        self.require(not ahead, f"5: the local copy holds {ahead}, which Kafka has not committed")

    def unsafe_call(self, event):
        own = [e for e in self.entries if e.key == event.key and (e.rerun and e.rerun.repair) == rerun_of(event)]
        claims = [c for e in own for step, c in e.claims.items() if "mail" in step]
        now = self.world.loop.now()
        self.require(any(now <= claim.deadline for claim in claims), f"7: {event} is called under a live claim")

    def in_doubt_by(self, process):
        """How many unsafe claims this process leaves open if it dies now."""
        return sum(
            self.claimers[claim.token] is process
            for entry in self.entries
            for step, claim in entry.claims.items()
            if "mail" in step and entry.status == "processing"
        )

    def unaudited(self):
        sources = {(*place, r.offset) for place, records in self.history.items() if place[0] == "in" for r in records}
        return sources - self._audited
