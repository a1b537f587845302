"""Faust's assignor, which is left the plain agents' topics. The ledgers' partitions are shared out by semel's rules.

semel's part of the exchange is one more field in Faust's. Earlier releases pass over it, so both can be in one group.
"""

from collections.abc import Collection, Iterable
from typing import Any, TypeVar

import msgspec
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment as MemberAssignment
from aiokafka.coordinator.protocol import ConsumerProtocolMemberMetadata as MemberMetadata
from faust.assignor.client_assignment import ClientAssignment
from faust.assignor.partition_assignor import PartitionAssignor
from faust.types import TP

from semel.engine import UNASSIGNED, Assignment, Copy, Holdings, Role, Subscription, balance, hand_over

T = TypeVar("T")

_FIELD = "semel"


class Assignor(PartitionAssignor):
    """Its methods run on the consumer's thread, between the two callbacks of a rebalance."""

    app: Any
    #: Set before each join.
    subscription = Subscription({})
    #: None if the leader was of an earlier release.
    received: Assignment | None = None

    def metadata(self, topics: set[str]) -> Any:
        theirs = super().metadata(topics)
        return MemberMetadata(theirs.version, theirs.subscription, _with(theirs.user_data, self.subscription))

    def rejects(self, data: bytes, topics: Collection[str]) -> bool:
        """Whether a first assignment was made for other pipelines or `topics`. Then the next join begins a rebalance.

        Kafka gives a static member that comes back its former assignment, whatever it subscribes to now.
        """
        if self.subscription.generation != UNASSIGNED or not data:
            return False
        assignment = MemberAssignment.decode(data)
        ours = _read(self._decompress(assignment.user_data), Assignment)
        same = ours is not None and ours.roles.keys() == self.subscription.pipelines.keys()
        if same and all(place.topic in topics for place in assignment.partitions()):
            return False
        self.subscription = msgspec.structs.replace(self.subscription, generation=UNASSIGNED - 1)  # any change does
        return True

    def on_assignment(self, assignment: Any) -> None:
        super().on_assignment(assignment)
        self.received = _read(self._decompress(assignment.user_data), Assignment)

    def _perform_assignment(self, cluster: Any, member_metadata: Any) -> Any:
        told = {id: _read(each.user_data, Subscription) for id, each in member_metadata.items()}
        names = {name for each in told.values() if each for name in each.pipelines}
        subscriptions = {id: each or self._of_earlier_release(member_metadata[id], names) for id, each in told.items()}
        counts = {name: len(cluster.partitions_for_topic(self._topics(name)[0]) or ()) for name in names}
        self._planned = hand_over(counts, subscriptions, balance(counts, subscriptions), self.replicas)
        ledgers = {topic for name in names for topic in self._topics(name)}
        plain = {
            id: MemberMetadata(each.version, [t for t in each.subscription if t not in ledgers], each.user_data)
            for id, each in member_metadata.items()
        }
        return super()._perform_assignment(cluster, plain)

    def _protocol_assignments(
        self, assignments: Any, cl_distribution: Any, tp_distribution: Any, topic_groups: Any
    ) -> Any:
        for id, assignment in assignments.items():
            self._add_ledgers(assignment, self._planned[id])
        distribution = self._get_changelog_distribution(assignments)
        encoded = super()._protocol_assignments(assignments, distribution, tp_distribution, topic_groups)
        for id, theirs in encoded.items():
            # Faust leaves out the standbys of a table that the leader lacks, and their member then refuses it all.
            places = dict(theirs.assignment) | {
                topic: assignments[id].actives[topic] + assignments[id].standbys[topic]
                for name in self._planned[id].roles
                for topic in self._topics(name)
            }
            data = self._compress(_with(self._decompress(theirs.user_data), self._planned[id]))
            encoded[id] = MemberAssignment(theirs.version, sorted(places.items()), data)
        return encoded

    def _add_ledgers(self, assignment: ClientAssignment, planned: Assignment) -> None:
        for name, roles in planned.roles.items():
            for topic in self._topics(name):
                assignment.actives[topic] = [number for number, role in roles.items() if role == "owner"]
                assignment.standbys[topic] = [number for number, role in roles.items() if role != "owner"]

    def _of_earlier_release(self, metadata: Any, pipelines: set[str]) -> Subscription:
        had = self._get_client_metadata(metadata).assignment
        holdings = {
            name: Holdings(
                {number: Copy(role) for number, role in _roles(had.active_tps, had.standby_tps, seen).items()}
            )
            for name in pipelines
            if (seen := self._topics(name)[0]) in metadata.subscription
        }
        return Subscription(holdings, eager=True)

    def _topics(self, pipeline: str) -> tuple[str, str]:
        return self.app.settings.seen_topic(pipeline), self.app.settings.open_topic(pipeline)


def assignment_of(app: Any) -> Assignment:
    """The latest, also where the leader is of an earlier release or the app has an assignor of its own."""
    assignor = app.assignor
    if isinstance(assignor, Assignor) and assignor.received is not None:
        return assignor.received
    places = assignor.assigned_actives(), assignor.assigned_standbys()
    return Assignment({name: _roles(*places, app.settings.seen_topic(name)) for name in app.pipelines})


def _roles(actives: Iterable[TP], standbys: Iterable[TP], topic: str) -> dict[int, Role]:
    roles: dict[int, Role] = {place.partition: "standby" for place in standbys if place.topic == topic}
    return roles | {place.partition: "owner" for place in actives if place.topic == topic}


def _with(document: bytes, ours: object) -> bytes:
    return msgspec.json.encode(msgspec.json.decode(document) | {_FIELD: ours})


def _read(document: bytes, kind: type[T]) -> T | None:
    ours = msgspec.json.decode(document, type=dict[str, msgspec.Raw]).get(_FIELD)
    return None if ours is None else msgspec.json.decode(ours, type=kind)
