"""Give a keyed step a new idempotency key after a certain refusal, which its receiver may have stored under the old.

The key is made from the entry's `key_version`, so that is what changes: in the transaction of a claim, and while no
other claim is open. Every worker of any release then makes one key for as long as a call may have had its effect.
A renewed version is negative, with the pipeline's own in its low bits.
"""

import random

from semel.engine.scope import Scope
from semel.ledger.formats import Entry, state_key
from semel.pipeline.stage import Stage

_BITS = 32


def refused(scope: Scope, stage: Stage, entry: Entry) -> None:
    """The note is kept beside the entry, so that it serves a key that is forgotten and comes again too."""
    scope.ledger.seen[_note(stage, entry)] = scope.stamp()[0] + b"{}"


def renew(scope: Scope, stage: Stage, entry: Entry) -> None:
    """Change the key if it was refused. Call it just before a claim is made."""
    if not entry.claims and scope.ledger.get(note := _note(stage, entry)) is not None:
        scope.ledger.seen[note] = None
        # Not a count, which would start again with a forgotten event and come to keys that were refused.
        entry.key_version = -(random.SystemRandom().randrange(1, 1 << 31) << _BITS | _own(entry))


def is_renewed(entry: Entry) -> bool:
    return entry.key_version < 0


def restore(entry: Entry) -> bool:
    """Give the later steps their usual keys. If that is a change, none may be called until it is committed."""
    if not is_renewed(entry) or entry.claims:
        return False
    entry.key_version = _own(entry)
    return True


def _own(entry: Entry) -> int:
    return abs(entry.key_version) % (1 << _BITS)


def _note(stage: Stage, entry: Entry) -> bytes:
    return state_key(entry.lane, stage.first_name, "", *entry.key)  # no part of a `once_per` value is empty
