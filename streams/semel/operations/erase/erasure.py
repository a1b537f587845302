"""Send an erasure to a pipeline's owners, and report on it."""

import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from semel.core.commands import Command
from semel.core.settings import Settings
from semel.log import Log
from semel.operations.answers import send_and_listen
from semel.operations.audit import AuditRecord
from semel.operations.copies import OnProgress, unwatched
from semel.operations.decisions import signed
from semel.operations.erase.deadline import Deadline, secure
from semel.operations.erase.search import Findings, Search
from semel.operations.erase.subject import Subject
from semel.pipeline.pipeline import Pipeline


@dataclass(frozen=True)
class Report:
    outcome: Literal["applied", "queued", "would_apply"]
    commands: list[str]  # their ids, as the audit has them
    found: Findings
    deadline: Deadline
    obstacle: str | None = None  # what keeps the workers from finishing it

    @property
    def within(self) -> float | None:
        """Seconds from when it is applied, if any can be promised."""
        return None if self.obstacle else self.deadline.within


async def erase(
    log: Log,
    settings: Settings,
    pipeline: Pipeline,
    subject: Subject,
    *,
    since: float | None = None,
    dry_run: bool = False,
    reason: str | None = None,
    by: str | None = None,
    wait: float = 5.0,
    now: Callable[[], float] = time.time,
    on_progress: OnProgress = unwatched,
) -> Report:
    """The source is searched from `since`, or else from its start. Only digests leave this process."""
    subject.check_unmentioned(reason=reason, by=by)
    blank = signed("erase", by, reason, now(), pipeline=pipeline.name)
    deadline = await secure(log, settings, pipeline, dry_run=dry_run)
    found = await Search(log, settings, pipeline, subject, on_progress).run(since, blank.at)
    if dry_run:
        return Report("would_apply", [], found, deadline)
    erasures = found.erasures(subject, blank.at, pipeline.key_version)
    commands = [replace(blank, id=uuid.uuid4().hex, result=erasure.payload()) for erasure in erasures]
    answers = _Answers(commands, found.partitions, on_progress)
    await send_and_listen(log, settings, commands, range(found.partitions), answers, wait)
    outcome: Literal["applied", "queued"] = "queued" if answers.waiting else "applied"
    return Report(outcome, [command.id for command in commands], found, deadline, answers.obstacle)


class _Answers:
    """Each partition answers each command once."""

    def __init__(self, commands: Sequence[Command], partitions: int, told: OnProgress) -> None:
        self._ids = {command.id for command in commands}
        self._told = told
        self.waiting = self._total = len(commands) * partitions
        self.obstacle: str | None = None

    def note(self, record: AuditRecord) -> bool:
        if record.get("command") not in self._ids:
            return False
        if record["outcome"] == "erase":
            self.waiting -= 1
            self.obstacle = self.obstacle or record.get("error")
            self._told("Erasing", self._total - self.waiting, self._total)
        return True
