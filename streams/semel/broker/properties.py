"""Kafka's settings for one node that is both broker and controller."""

from collections.abc import Mapping

from semel.broker.ports import HOST

# Relative to the broker's directory, whose own name may hold a comma, which Kafka reads as a separator.
DATA = "data"


def server_properties(port: int, controller_port: int, overrides: Mapping[str, str]) -> str:
    """The text of server.properties."""
    settings = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "log.dirs": DATA,
        "listeners": f"PLAINTEXT://{HOST}:{port},CONTROLLER://{HOST}:{controller_port}",
        "advertised.listeners": f"PLAINTEXT://{HOST}:{port}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@{HOST}:{controller_port}",
        "auto.create.topics.enable": "false",
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "offsets.topic.num.partitions": 1,
        "offsets.topic.replication.factor": 1,
        "transaction.state.log.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "share.coordinator.state.topic.replication.factor": 1,
        "share.coordinator.state.topic.min.isr": 1,
        "log.cleaner.dedupe.buffer.size": 32 * 2**20,
        # After a kill, the node cannot register again until its old session has run out (by default, 9 s).
        "broker.session.timeout.ms": 3000,
        "broker.heartbeat.interval.ms": 250,
        **overrides,
    }
    return "".join(f"{name}={_escaped(str(value))}\n" for name, value in settings.items())


def _escaped(value: str) -> str:
    """Java reads the file as Latin-1, with `\\uXXXX` for any UTF-16 unit."""
    data = value.encode("utf-16-be")
    units = (int.from_bytes(data[at : at + 2]) for at in range(0, len(data), 2))
    return "".join(chr(unit) if 32 <= unit < 127 and unit != ord("\\") else f"\\u{unit:04x}" for unit in units)
