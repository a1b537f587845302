"""What semel overrides or calls in Faust and aiokafka without their promise. After an upgrade, a failure here
names what to read again. An override of a name that has moved would otherwise just never be called."""

import ast
import importlib
import inspect
import re
from pathlib import Path

import faust
import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.client import AIOKafkaClient
from aiokafka.conn import AIOKafkaConnection
from aiokafka.consumer import fetcher
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.consumer.subscription_state import SubscriptionState
from aiokafka.record.default_records import _DefaultRecordBatchPy
from faust.assignor.partition_assignor import PartitionAssignor
from faust.tables.manager import TableManager
from faust.tables.recovery import Recovery
from faust.transport.consumer import Consumer, ThreadDelegateConsumer
from faust.transport.drivers import aiokafka as driver
from mode import Service
from mode.threads import ServiceThread

import semel.kafka
from semel.kafka import app, assignor, service, sessions, tables, transport

#: Each class, with the methods of its base that it replaces.
OVERRIDES = {
    app.App: "on_init_dependencies on_stop _on_partitions_revoked _on_partitions_assigned _new_transport "
    "_new_producer_transport _create_directories on_rebalance_start on_rebalance_end",
    assignor.Assignor: "metadata on_assignment _perform_assignment _protocol_assignments",
    service.Engine: "on_start on_shutdown",
    tables.LedgerTable: "_new_store on_start",
    tables.Tables: "recovery on_start",
    tables._Recovery: "add_active add_standby",
    transport.Transport: "_create_topic",
    transport.Consumer: "on_start _new_consumer_thread _wait_next_records",
    transport._Thread: "_create_worker_consumer on_start on_thread_stop on_partitions_assigned seek_to_committed "
    "verify_event_path close _stopped_set _fetch_records",
}

#: Each private name that semel reads, sets or replaces, with a place where the library has to use it.
USES = [
    (faust.App._task, "_app_tasks"),
    (faust.App.transport.fget, "_new_transport"),
    (faust.App.producer_transport.fget, "_new_producer_transport"),
    (faust.App.on_first_start, "_create_directories"),
    (PartitionAssignor.on_assignment, "_decompress"),
    (PartitionAssignor._protocol_assignments, "_compress"),
    (PartitionAssignor._perform_assignment, "_get_client_metadata"),
    (PartitionAssignor._perform_assignment, "_get_changelog_distribution"),
    (Service.crash, "_crashed"),
    (Service._stopped_set, "_stopped"),
    (ServiceThread.start, "Worker"),
    (ServiceThread._shutdown_thread, "on_thread_stop"),
    (TableManager.add, "_changelogs"),
    (TableManager.recovery.fget, "_recovery"),
    (TableManager.on_start, "_update_channels"),
    (faust.Table.data.fget, "_new_store"),
    (Recovery.on_rebalance, "add_active"),
    (Recovery.on_rebalance, "add_standby"),
    (driver.AIOKafkaConsumerThread.getmany, "_fetch_records"),
    (driver.Transport._really_create_topic, "_topic_config"),
    (Consumer.getmany, "_wait_next_records"),
    (ThreadDelegateConsumer.__init__, "_new_consumer_thread"),
    (driver.AIOKafkaConsumerThread._create_consumer, "_create_worker_consumer"),
    (driver.AIOKafkaConsumerThread._ensure_consumer, "_consumer"),
    (AIOKafkaConsumer.start, "_isolation_level"),
    (AIOKafkaConsumer.start, "_retry_backoff_ms"),
    (AIOKafkaConsumer.start, "_coordinator"),
    (AIOKafkaConsumer.start, "_subscription"),
    (AIOKafkaConsumer.stop, "_client"),
    (AIOKafkaClient._get_conn, "_conns"),
    (AIOKafkaConnection.send, "_versions"),
    (AIOKafkaConnection.connect, "_do_sasl_handshake"),
    (sessions._log_in, "send"),
    (SubscriptionState.fetch_context, "_last_fetch_ended"),
    (GroupCoordinator._do_fetch_commit_offsets, "_send_req"),
    (GroupCoordinator._stop_heartbeat_task, "_heartbeat_task"),
    (GroupCoordinator._stop_commit_offsets_refresh_task, "_commit_refresh_task"),
    (GroupCoordinator._do_heartbeat, "_send_req"),
    (GroupCoordinator._GroupCoordinator__coordination_routine, "_push_error_to_user"),
    (GroupCoordinator.close, "_coordination_task"),
    (GroupCoordinator._maybe_leave_group, "generation"),
    (GroupCoordinator._maybe_leave_group, "member_id"),
    (fetcher.PartitionRecords._unpack_records, "_contains_abort_marker"),
    (_DefaultRecordBatchPy._read_msg, "_buffer"),
]


def parameters(member):
    return list(inspect.signature(member.fget if isinstance(member, property) else member).parameters)


@pytest.mark.parametrize("ours", OVERRIDES, ids=lambda ours: ours.__name__)
def test_semel_overrides_what_it_means_to_and_with_the_same_parameters(ours):
    [base] = ours.__bases__
    members = {name: each for name, each in vars(ours).items() if inspect.isfunction(each) or type(each) is property}
    overriding = {name for name in members if hasattr(base, name)} - {"__init__"}
    overriding -= {name for name in overriding if members[name] is tables._refuse}
    assert overriding == set(OVERRIDES[ours].split())
    for name in overriding:
        theirs = inspect.getattr_static(base, name)
        assert parameters(members[name]) == parameters(theirs), name
        assert inspect.iscoroutinefunction(members[name]) == inspect.iscoroutinefunction(theirs), name


@pytest.mark.parametrize(("function", "attribute"), USES, ids=lambda part: getattr(part, "__qualname__", part))
def test_the_library_still_uses_the_private_name(function, attribute):
    assert re.search(rf"self\.{attribute}\b", inspect.getsource(function))


def test_faust_names_its_leader_topic_as_semel_does():
    made = app.App("shop", broker="localhost:1")
    assert made.leader_topic == made._leader_assignor._leader_topic_name


def test_every_private_name_that_semel_reaches_for_is_listed():
    trees = [ast.parse(path.read_text()) for path in Path(semel.kafka.__file__).parent.glob("*.py")]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    attributes = [node for node in nodes if isinstance(node, ast.Attribute) and re.match(r"_[a-z]", node.attr)]
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    own |= {node.attr for node in attributes if isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"}
    listed = {attribute for _, attribute in USES} | {function.__name__ for function, _ in USES}
    assert {node.attr for node in attributes} - own - listed <= {"_thread", "_replace", "_asdict"}


@pytest.mark.parametrize(
    ("request_type", "version"),
    [
        ("produce.ProduceRequest", 7),
        ("fetch.FetchRequest", 11),
        ("offset.OffsetRequest", 3),
        ("commit.OffsetFetchRequest", 3),
        ("coordination.FindCoordinatorRequest", 1),
        ("group.HeartbeatRequest", 1),
        ("admin.CreateTopicsRequest", 3),
        ("admin.DescribeConfigsRequest", 2),
        ("admin.DeleteRecordsRequest", 2),
        ("transaction.InitProducerIdRequest", 0),
        ("transaction.AddPartitionsToTxnRequest", 0),
        ("transaction.AddOffsetsToTxnRequest", 0),
        ("transaction.TxnOffsetCommitRequest", 0),
        ("transaction.EndTxnRequest", 0),
    ],
)
def test_answers_come_in_the_version_whose_fields_semel_unpacks(request_type, version):
    module, name = request_type.split(".")
    versions = getattr(importlib.import_module(f"aiokafka.protocol.{module}"), name)._CLASSES
    assert max(each.API_VERSION for each in versions) == version
