"""Give a keyed step a new idempotency key after a certain refusal, which its receiver may have stored under the old.

The key is made from the entry's `key_version`, so that is what changes: in the transaction of a claim, and while no
other claim is open. Every worker of any release then makes one key for as long as a call may have had its effect.
A renewed version is negative, with the pipeline's own in its low bits.
"""

import random
from collections.abc import Sequence

from semel.core import keys
from semel.engine.schedule.job import Job
from semel.ledger.formats import STATE, Entry

_BITS = 32


def refusal_keys(step: str, jobs: Sequence[Job]) -> list[bytes]:
    """A refusal is noted beside the entry, so that it serves a key that is forgotten and comes again too."""
    names = keys.digests([(step, "", *job.key) for job in jobs])  # no part of a `once_per` value is empty
    return [STATE + job.line.digest + name for job, name in zip(jobs, names, strict=True)]


def renew(entry: Entry) -> None:
    # Not a count, which would start again with a forgotten event and come to keys that were refused.
    entry.key_version = -(random.SystemRandom().randrange(1, 1 << 31) << _BITS | _own(entry))


def is_renewed(entry: Entry) -> bool:
    return entry.key_version < 0


def restore(entry: Entry) -> bool:
    """Give the later steps their usual keys. Returns whether that is a change."""
    if not is_renewed(entry) or entry.claims:
        return False
    entry.key_version = _own(entry)
    return True


def _own(entry: Entry) -> int:
    return abs(entry.key_version) % (1 << _BITS)
