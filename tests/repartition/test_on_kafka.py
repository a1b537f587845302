"""The command on real Kafka, with real workers, and SIGKILL for both."""

import json
import random
import signal
import subprocess
import sys
import tarfile
from io import BytesIO

import pytest
from confluent_kafka.admin import NewPartitions

from semel.core.settings import Settings
from semel.engine import wrap
from semel.kafka.admin import KafkaAdmin
from semel.kafka.connection import connect
from semel.kafka.deleting import DeleteRequest, verdicts
from semel.log import Record, TopicPartition
from tests.faults.rig import Rig, _toml, once
from tests.support.waiting import until
from tests.support.workers import ROOT, semel

#: The command, which kills itself just before its write that $POINT names, by its number or by what it does.
DYING = """
import itertools, os, signal
from semel.cli import main
from semel.kafka import admin, log, writing

count = itertools.count()
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would ignore it

def dying(owner, name):
    real = getattr(owner, name)
    async def call(*args):
        if os.environ["POINT"] in (str(next(count)), f"{name} {args[1]}"):
            os.kill(os.getpid(), signal.SIGKILL)
        return await real(*args)
    setattr(owner, name, call)

# The last one comes in the middle of each transaction, which is so left open.
for each in (admin.KafkaAdmin, "delete"), (log.KafkaLog, "create"), (writing.KafkaWriter, "_send_offsets"):
    dying(*each)
main()
"""


@pytest.fixture
def rig(kafka, tmp_path):
    with Rig(kafka, tmp_path) as made:
        yield made


def app_file(rig):
    file, app = rig.directory / "operator.toml", {"name": rig.name, "broker": rig.kafka.address} | rig.options
    file.write_text(f"app = {_toml(app)}\npipelines = {_toml(rig.pipelines)}")
    return file


def command(rig, *args, code=0):
    done = semel("-A", app_file(rig), *args, cwd=rig.directory)
    assert done.returncode == code, done.stderr
    return done.stdout + done.stderr


def repartition(rig, partitions, *more, **options):
    until(lambda: not rig.kafka.members(rig.name))
    return command(rig, "repartition", "mail", "--partitions", partitions, *more, **options)


def send(rig, ids, **options):
    rig.send("mail", *({"id": id, "lane": id % 7} for id in ids), key=lambda _, value: str(value["lane"]), **options)


def test_keys_and_an_open_event_outlast_a_repartition_and_so_do_the_topics_settings(rig):
    rig.pipeline("mail", rig.unsafe("mail"), partitions=2, order_by="lane")
    rig.sink.script["/mail/20"] = [400]
    send(rig, range(28))
    rig.run()
    before = rig.effects("mail")
    assert before == once(set(range(28)) - {20, 27})
    rig.kafka.alter(rig.changelog("mail"), min_cleanable_dirty_ratio="0.25")
    send(rig, [28])  # and a router dies once it has copied it
    [last] = [each for each in rig.kafka.read(rig.topic("mail")) if each.json["id"] == 28]
    record = Record(last.offset, last.timestamp, last.key, last.value, ())
    [(key, value, _)] = wrap(TopicPartition(last.topic, last.partition), [record])
    rig.kafka.produce(f"{rig.name}-mail-lanes", [value], key=key)

    moved = json.loads(repartition(rig, 3, "--yes", "--json"))
    assert (moved["keys"], moved["open"], moved["routed"]) == (26, {"failed": 1, "received": 1}, 1)
    assert rig.kafka.topics()[rig.changelog("mail")] == 3
    assert rig.kafka.settings(rig.changelog("mail"))["min.cleanable.dirty.ratio"] == "0.25"
    send(rig, range(35))
    rig.run()  # on the disk that has the old local copies
    assert rig.effects("mail") == once(range(35))
    assert [call.path for call in rig.calls("mail") if int(call.path[6:]) % 7 == 6][-3:] == [
        "/mail/20",
        "/mail/27",
        "/mail/34",
    ]


@pytest.mark.long
def test_what_the_command_asks_for_and_refuses(rig):
    rig.options["partitions"] = 2
    rig.pipeline("mail", rig.unsafe("mail"))
    rig.pipeline("other")
    assert "no worker has run it" in repartition(rig, 3, "--yes", code=1)
    send(rig, range(5))
    worker = rig.start()
    rig.until_audited("completed", mail=5)
    assert "Stop them first" in command(rig, "repartition", "mail", "--partitions", 3, "--yes", code=1)
    assert "Would move" in command(rig, "repartition", "mail", "--partitions", 3, "--dry-run")
    rig.stop(worker)
    assert "Add --yes" in repartition(rig, 3, code=2)
    assert "Nothing was changed" in repartition(rig, 2)
    assert "repartition these too: other" in repartition(rig, 3, "--yes")
    assert "`semel repartition mail --partitions 2`" in rig.run(exit_code=2)
    del rig.options["partitions"]
    send(rig, range(8))
    rig.run()
    assert rig.effects("mail") == once(range(8))


@pytest.mark.long
def test_after_ctrl_c_the_command_and_status_say_that_it_has_not_finished(rig):
    rig.pipeline("mail", rig.unsafe("mail"), partitions=2, order_by="lane")
    send(rig, range(5))
    rig.run()
    until(lambda: not rig.kafka.members(rig.name))
    arguments = "-A", app_file(rig), "repartition", "mail", "--yes", "--partitions", 3
    program, point = DYING.replace("SIGKILL", "SIGINT"), f"create {rig.changelog('mail')}"
    interrupted = rig.workers(command=[sys.executable, "-c", program, *arguments], env={"POINT": point})
    assert interrupted.wait() == 1 and "until you run it again" in interrupted.log
    shown = command(rig, "status")
    assert "`semel repartition mail --partitions 3`" in shown and "Restart a worker" not in shown


@pytest.mark.long
@pytest.mark.parametrize("seed", [1, 2])
def test_sigkill_at_one_point_after_another(rig, seed):
    """Each run begins with what the last one left, and asks for a number of its own."""
    chance, sent = random.Random(seed), 200
    rig.pipeline("mail", rig.unsafe("mail"), partitions=2, order_by="lane")
    send(rig, range(sent))
    rig.run()
    until(lambda: not rig.kafka.members(rig.name))
    for point in range(seed, 99, 2):
        arguments = "-A", app_file(rig), "repartition", "mail", "--yes", "--partitions", chance.choice([1, 3, 4, 5])
        code = rig.workers(command=[sys.executable, "-c", DYING, *arguments], env={"POINT": point}).wait()
        assert code in (0, -signal.SIGKILL), rig.workers.started[-1].log
        if code == 0:
            break
        if point % 6 == seed and f"{rig.name}-mail-ledger-copy" in rig.kafka.topics():
            assert "a repartition has not finished" in rig.run(exit_code=2)
    assert point > 12
    send(rig, range(sent + 20))
    rig.rewind("mail")
    rig.run()
    assert rig.effects("mail") == once(range(sent + 20))


@pytest.mark.long
def test_the_release_from_before_refuses_a_ledger_that_is_half_made_or_made_anew(rig):
    archive = subprocess.run(["git", "archive", "4ef5761", "streams", "processors"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout does not have that commit")
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
        files.extractall(old := rig.directory / "released", filter="data")
    env = {"PYTHONPATH": f"{old / 'streams'}:{old / 'processors'}"}
    rig.pipeline("mail", rig.unsafe("mail"), partitions=2, order_by="lane")
    send(rig, range(20))
    rig.run(env=env)
    send(rig, range(20))

    def kill_once_gone(topic):
        until(lambda: not rig.kafka.members(rig.name))
        arguments = "-A", app_file(rig), "repartition", "mail", "--yes", "--partitions", 3
        dying = rig.workers(command=[sys.executable, "-c", DYING, *arguments], env={"POINT": f"create {topic}"})
        assert dying.wait() == -signal.SIGKILL
        until(lambda: topic not in rig.kafka.topics())

    kill_once_gone(rig.changelog("mail"))
    assert "half of a ledger is gone" in rig.run(env=env, exit_code=1)
    kill_once_gone(rig.changelog("mail", "open"))
    assert "looked up in the wrong place" in rig.run(env=env, exit_code=2)
    repartition(rig, 3, "--yes")
    assert "unexpected keyword argument 'repartitions'" in rig.run(env=env, exit_code=1)
    rig.run()
    assert rig.effects("mail") == once(range(20))


@pytest.mark.long
def test_a_worker_that_is_frozen_throughout_runs_nothing_again(rig):
    rig.pipeline("mail", rig.unsafe("mail"), partitions=2, order_by="lane")
    zombie = rig.start(disk="zombie")
    send(rig, range(50))
    rig.until_audited("completed", mail=50)
    zombie.freeze()
    repartition(rig, 3, "--yes")
    send(rig, range(100))
    zombie.thaw()
    assert zombie.wait() != 0
    rig.run()
    assert rig.effects("mail") == once(range(100))


@pytest.mark.long
@pytest.mark.parametrize(
    ("producers", "name"), [("murmur2_random", "murmur2"), ("consistent", "crc32"), ("fnv1a", "fnv1a")]
)
def test_a_partitioned_pipeline_is_rescued_after_its_source_has_grown(rig, producers, name):
    rig.pipeline("mail", rig.unsafe("mail"), partitions=2, order_by="lane", partitioned=True)
    topic = rig.topic("mail")
    send(rig, range(14), partitioner=producers)
    rig.run()
    rig.kafka.delete_records(topic, 0, rig.kafka.bounds(topic)[1])
    command(rig, "pause")
    send(rig, range(14, 28), partitioner=producers)
    rig.run()
    send(rig, range(28, 42), partitioner=producers)
    rig.kafka.admin.create_partitions([NewPartitions(topic, 5)])[topic].result()
    until(lambda: rig.kafka.topics()[topic] == 5)
    send(rig, reversed(range(49)), partitioner=producers)
    assert "`semel repartition mail --partitions 5`" in rig.run(exit_code=2)

    assert f"the {name} partitioner" in repartition(rig, 5, "--yes")
    command(rig, "resume")
    rig.run()
    assert rig.effects("mail") == once(range(49))
    order = [int(call.path[6:]) for call in rig.calls("mail")]
    assert all([id for id in order if id % 7 == lane] == list(range(lane, 49, 7)) for lane in range(7))


@pytest.mark.long
def test_a_source_that_grows_under_a_running_worker_doubles_nothing(rig):
    rig.pipeline("mail", rig.unsafe("mail"), partitions=2, order_by="lane", partitioned=True)
    topic = rig.topic("mail")
    send(rig, range(14), partitioner="murmur2_random")
    worker = rig.start()
    rig.until(lambda: len(rig.effects("mail")) == 14)
    rig.kafka.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
    until(lambda: rig.kafka.topics()[topic] == 3)
    send(rig, range(21), partitioner="murmur2_random")
    assert worker.wait() == 2 and "went from 2 partitions to 3" in worker.log
    repartition(rig, 3, "--yes")
    rig.run()
    assert rig.effects("mail") == once(range(21))


@pytest.mark.long
async def test_a_deletion_that_comes_late_spares_the_topics_successor(kafka, name):
    async with connect(Settings(name, kafka.address)) as log:
        await log.create(name, 1, None, {})
        [old] = (await log.topics([name])).values()
        await KafkaAdmin(log).delete(name, old.id)
        await log.create(name, 2, None, {})
        [(code, _)] = verdicts(await log.cluster.send(log.cluster.control_address, DeleteRequest(name, old.id)))
        assert (code, kafka.topics()[name]) == (100, 2)
