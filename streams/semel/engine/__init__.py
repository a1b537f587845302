"""Runs pipelines on any `Log`. Other packages use these names alone."""

from semel.engine.commit.dead_letters import item_of, open_letter
from semel.engine.control.objections import last_call_ends, objection
from semel.engine.decode.decoder import Decoder
from semel.engine.decode.router import strays, unwrap, wrap
from semel.engine.event import Delivery
from semel.engine.execute.call import Call
from semel.engine.group.balance import balance
from semel.engine.group.handover import hand_over
from semel.engine.group.member import Member
from semel.engine.group.protocol import UNASSIGNED, Assignment, Copy, Holdings, Role, Subscription
from semel.engine.host import Host
from semel.engine.offline.adopter import Adopter
from semel.engine.offline.dry_run import DryRun
from semel.engine.offline.findings import Cause, Findings
from semel.engine.repair.order import came_before, in_source
from semel.engine.repair.twins import accepted_first
from semel.engine.runner import Runner
from semel.engine.takeover.renames import Course, Renames
from semel.engine.worker import Worker, default_grace, open_steps

__all__ = [
    "UNASSIGNED",
    "Adopter",
    "Assignment",
    "Call",
    "Cause",
    "Copy",
    "Course",
    "Decoder",
    "Delivery",
    "DryRun",
    "Findings",
    "Holdings",
    "Host",
    "Member",
    "Renames",
    "Role",
    "Runner",
    "Subscription",
    "Worker",
    "accepted_first",
    "balance",
    "came_before",
    "default_grace",
    "hand_over",
    "in_source",
    "item_of",
    "last_call_ends",
    "objection",
    "open_letter",
    "open_steps",
    "strays",
    "unwrap",
    "wrap",
]
