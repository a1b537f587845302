"""What a worker tells its group's leader in a rebalance, and what it is told in return.

Workers of different releases exchange these, so a field may be added and none may change its meaning.
"""

from typing import Literal

from msgspec import Struct

#: A worker's part in one ledger partition. A partition that moves takes up to three rebalances: the next owner is
#: `warming` its copy; then that one is `incoming` while the `outgoing` owner drains; then it is the `owner`.
Role = Literal["owner", "standby", "warming", "incoming", "outgoing"]

#: By pipeline and partition.
Roles = dict[str, dict[int, Role]]

#: The generation of a member that has had no assignment.
UNASSIGNED = -1


class Copy(Struct, array_like=True):
    role: Role
    held: bool = False  # it runs the partition, or calls are still under way
    warm: bool = False  # as a standby, it is as near to the owner as it will get
    offsets: int = 0  # how much of the changelogs it has


class Holdings(Struct):
    """What a worker has of one pipeline's ledger."""

    copies: dict[int, Copy] = {}
    on_disk: list[int] = []  # partitions that it has had open at some time


class Subscription(Struct):
    pipelines: dict[str, Holdings]
    generation: int = UNASSIGNED  # of the assignment that gave it these roles
    leaving: bool = False
    #: It is of a release that drains everything before it joins, and never asks for another rebalance.
    eager: bool = False


class Assignment(Struct):
    roles: Roles
    #: Whether the next leader will leave each partition with the worker that holds it. If not, all drain first.
    cooperative: bool = False
