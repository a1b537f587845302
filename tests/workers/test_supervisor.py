"""`semel run --workers 2` as real processes on real Kafka. Effects are counted at the receiver."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import threading
from collections import Counter

import psutil
import pytest

from semel.ledger.rocks import RocksStore
from tests.support.ports import free_port
from tests.support.waiting import until
from tests.web.support import Port
from tests.workers.fleet import living, once

long = pytest.mark.long


def test_a_killed_worker_comes_back_while_the_port_takes_webhooks_and_nothing_runs_twice(fleet):
    supervisor = fleet.ready(SEMEL_LOG_FORMAT="json")
    port, before = fleet.port, fleet.pids()
    assert [fleet.hook({"id": id})[0] for id in range(20)] == [200] * 20
    until(lambda: port.metric("semel_outcomes_total", outcome="completed") == 20)
    assert {call["pid"] for call in fleet.calls()} == set(before.values())
    survivors = port.metric("semel_outcomes_total", outcome="completed", worker="2")

    os.kill(before[1], signal.SIGKILL)
    until(lambda: port.metric("semel_ready", worker="1") == 0)
    assert [fleet.hook({"id": id})[0] for id in range(40)] == [200] * 40
    assert (port.status("/livez"), port.status("/readyz")) == (200, 200)
    assert fleet.hook({"id": 99}, secret=b"another")[0] == 401
    assert fleet.hook({"id": 99, "pad": "x" * 4096})[0] == 413
    assert fleet.hook({"type": "url_verification", "challenge": "c"}) == (200, '{"challenge": "c"}')
    fleet.until_shared()
    until(lambda: len(fleet.effects()) == 40)

    after = fleet.pids()
    assert after[1] != before[1] and after[2] == before[2]
    for number, folder in (1, "ledgers"), (2, "ledgers-2"):
        opened = {each.path for each in psutil.Process(after[number]).open_files()}
        assert set(re.findall(r"/\.semel/(ledgers[^/]*)/", " ".join(opened))) == {folder}
    assert [port.metric("semel_worker_restarts_total", worker=worker) for worker in "12"] == [1, 0]
    assert port.metric("semel_outcomes_total", outcome="completed", worker="2") >= survivors > 0
    until(lambda: len([s for s in port.samples() if s.name == "semel_lag_offsets"]) == 8)
    series = Counter((s.name, *sorted(s.labels.items())) for s in port.samples())
    assert max(series.values()) == 1

    family = fleet.family()
    supervisor.terminate()
    assert supervisor.wait() == 0
    assert fleet.effects() == once(range(40))
    assert [each for each in living(family) if "python" in each.name()] == []
    lines = [json.loads(line) for line in supervisor.log.splitlines()]
    assert {line.get("worker") for line in lines if "runs partitions" in line["message"]} == {"1", "2"}
    [death] = [line for line in lines if line["level"] == "error"]
    assert death["message"].startswith("Worker 1 starts again in 0.5 s. It was killed by signal 9")


@long
def test_kills_under_load_lose_no_webhook_and_repeat_no_unsafe_call(fleet):
    supervisor = fleet.ready()
    statuses, enough = [], threading.Event()

    def sender():
        while not enough.wait(0.01):
            statuses.append(fleet.hook({"id": len(statuses)})[0])

    thread = threading.Thread(target=sender)
    thread.start()
    try:
        for numbers in ([1], [2], [1, 2]):
            goal, pids = len(fleet.calls()) + 50, fleet.pids()
            until(lambda goal=goal: len(fleet.calls()) > goal)
            for number in numbers:
                os.kill(pids[number], signal.SIGKILL)
            until(lambda pids=pids, n=numbers[-1]: fleet.pids().get(n, pids[n]) != pids[n])
            fleet.until_shared()
    finally:
        enough.set()
        thread.join()

    def doubted():
        return {int(r["key"][0]) for r in fleet.kafka.json(f"{fleet.name}-audit") if r["outcome"] == "in_doubt"}

    assert set(statuses) == {200}
    until(lambda: fleet.effects().keys() | doubted() == set(range(len(statuses))))
    supervisor.terminate()
    assert supervisor.wait() == 0
    assert set(fleet.effects().values()) == {1}


@long
@pytest.mark.parametrize("whom", ["the supervisor", "every process"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_one_signal_drains_every_worker(fleet, number, whom):
    supervisor = fleet.ready()
    fleet.send(range(8), do="wait")
    assert {fleet.read(f"waiting-{id}")[0] for id in range(8)} == set(fleet.pids().values())
    others = [each for each in fleet.family() if "python" in each.name()] if whom == "every process" else []
    for process in (supervisor.process, *others):
        process.send_signal(number)
    until(lambda: supervisor.log.count("Stopping, after the calls") == 2)
    assert fleet.port.ask("/readyz") == (503, "It is stopping.\n")
    assert fleet.hook({"id": 8})[0] == 200
    supervisor.terminate()  # a second SIGTERM is not a second Ctrl-C
    fleet.touch("go")
    assert supervisor.wait() == 0
    assert sum(map(int, re.findall(r"(\d+) step_done", supervisor.log))) == 8
    assert fleet.kafka.members(fleet.name) == []
    assert "Traceback" not in supervisor.log and "starts again" not in supervisor.log


def as_pid_1():
    command = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot make a PID namespace")
    return command


@long
@pytest.mark.parametrize("first_process", [False, True])
def test_a_terminals_ctrl_c_counts_once_and_the_second_does_not_wait(fleet, first_process):
    keyboard, terminal = pty.openpty()
    # A session leader that opens a terminal has it for its own, with its group in the foreground.
    under = ["sh", "-c", f'exec "$@" <{os.ttyname(terminal)}', "sh", *(as_pid_1() if first_process else [])]
    supervisor = fleet.ready(under=under)
    fleet.send([1], do="wait")
    fleet.read("waiting-1")
    family = [each for each in fleet.family() if "python" in each.name()]
    os.write(keyboard, b"\x03")
    until(lambda: len(fleet.pids()) == 1 and supervisor.log.count("Stopping, after the calls") == 2)
    assert supervisor.running and fleet.port.ask("/readyz") == (503, "It is stopping.\n")
    os.write(keyboard, b"\x03")
    assert supervisor.wait(20) == 1
    assert "Aborted!" in supervisor.log and "Traceback" not in supervisor.log
    assert living(family) == []
    os.close(keyboard), os.close(terminal)


@long
def test_as_pid_1_it_reaps_orphans_and_passes_on_signals_and_the_exit_code(fleet):
    supervisor = fleet.ready(under=as_pid_1())
    [first] = [each for each in psutil.Process(supervisor.pid).children() if "python" in each.name()]
    fleet.send([1], do="block")
    fleet.read("blocking")
    [orphan] = [each for each in fleet.family() if each.name() == "sleep"]
    orphan.parent().kill()
    until(lambda: not orphan.is_running())  # which a zombie still is
    until(lambda: fleet.effects() == {1: 1})
    first.terminate()
    assert supervisor.wait() == 0
    assert fleet.start(under=as_pid_1(), KEY="other").wait() == 2


@long
def test_nothing_outlives_a_killed_supervisor_though_a_workers_loop_is_blocked(fleet):
    supervisor = fleet.ready()
    fleet.send([1], do="block")
    pids, family = fleet.read("blocking"), fleet.family()
    assert {*pids, *fleet.pids().values()} <= {each.pid for each in family}
    supervisor.kill()
    until(lambda: not living(family), timeout=20)


@long
def test_a_blocked_worker_is_replaced_and_the_port_answers_meanwhile(fleet):
    supervisor = fleet.ready("--stuck-after", "1s", options={"session_timeout": "2s"}, TIMEOUT="1s", SEND="8s")
    fleet.send([1], do="block")
    blocked, program = map(psutil.Process, fleet.read("blocking"))
    until(lambda: fleet.port.metric("semel_ready") == 1)
    assert (fleet.port.status("/livez"), fleet.port.status("/readyz"), fleet.hook({"id": 2})[0]) == (200, 200, 200)
    until(lambda: fleet.effects() == once([1, 2]))
    assert living([blocked, program]) == []
    assert "It was stuck, and has been killed. Its event loop has not run for 11 s." in supervisor.log


@long
def test_a_restart_that_hangs_before_it_is_ready_is_replaced_too(fleet):
    supervisor = fleet.ready("--stuck-after", "1s", options={"session_timeout": "2s"}, TIMEOUT="1s", SEND="8s")
    fleet.touch("hang")
    os.kill(fleet.pids()[2], signal.SIGKILL)
    until(lambda: re.search("Worker 2 starts again .* stuck, and has been killed", supervisor.log), timeout=240)
    assert (fleet.directory / "hung").exists()
    fleet.until_shared()


@long
def test_a_worker_that_says_it_is_stuck_is_stopped_and_replaced(fleet):
    taken = [RocksStore(fleet.directory / ".semel/ledgers" / fleet.name / f"events/{n}") for n in range(4)]
    options = {"session_timeout": "2s"}
    supervisor = fleet.start("--port", 0, "--stuck-after", "1s", options=options, TIMEOUT="1s", SEND="4s")
    fleet.port = Port(supervisor)
    until(lambda: re.search(r"Worker 1 starts again .* stuck, and has been stopped\. Partition \d", supervisor.log))
    status, why = fleet.port.ask("/readyz")
    assert status == 503 and why.startswith("Worker 1: ")  # it has never been ready, so a deploy must not go on
    for store in taken:
        store.close()
    fleet.until_shared()


@long
def test_a_stop_does_not_wait_past_the_grace_for_a_blocked_worker(fleet):
    supervisor = fleet.ready("--grace", "1s")
    fleet.send([1], do="block")
    fleet.read("blocking")
    supervisor.terminate()
    assert supervisor.wait(40) == 1
    assert "was stuck, and has been killed" in supervisor.log


@long
def test_restarts_back_off_and_livez_is_red_once_no_worker_can_stay_up(fleet):
    supervisor = fleet.ready()
    fleet.touch("crash")
    first, second = fleet.pids()[1], fleet.pids()[2]
    os.kill(first, signal.SIGKILL)
    until(lambda: "Worker 1 starts again in 8 s" in supervisor.log, timeout=120)
    assert re.findall(r"Worker 1 starts again in ([\d.]+) s", supervisor.log) == ["0.5", "1", "2", "4", "8"]
    assert (fleet.port.status("/livez"), fleet.port.status("/readyz")) == (200, 200)
    os.kill(second, signal.SIGKILL)
    until(lambda: fleet.port.status("/livez") == 503, timeout=120)
    assert "Worker 2 has ended 5 times in a row. The last one exited with 7." in fleet.port.ask("/livez")[1]
    assert fleet.port.status("/readyz") == 503
    (fleet.directory / "crash").unlink()
    until(lambda: (fleet.port.status("/livez"), fleet.port.status("/readyz")) == (200, 200))


@long
def test_an_error_ends_the_first_start_and_is_waited_out_at_a_restart(fleet):
    fleet.touch("refuse")
    refused = fleet.start()
    assert refused.wait() == 1
    assert refused.log.count("the database is away") == 1 and "starts again" not in refused.log

    (fleet.directory / "refuse").unlink()
    supervisor = fleet.ready()
    fleet.touch("refuse")
    os.kill(fleet.pids()[2], signal.SIGTERM)
    until(lambda: re.search("Worker 2 starts again in 1 s. It failed: .*the database is away", supervisor.log))
    (fleet.directory / "refuse").unlink()
    fleet.until_shared()


@long
@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_configuration_that_the_workers_refuse_exits_with_2_and_is_said_once(fleet, log_format):
    assert fleet.start("--until-idle", "--workers", 1).wait() == 0
    changed = fleet.start("--workers", 3, KEY="other", SEMEL_LOG_FORMAT=log_format)
    assert changed.wait() == 2
    assert len([line for line in changed.log.splitlines() if "key_version" in line]) == 1, changed.log
    assert "starts again" not in changed.log and "Traceback" not in changed.log


@long
def test_kafka_away_at_the_start_ends_it_as_it_does_one_worker(fleet):
    address = f"127.0.0.1:{free_port()}"
    one, two = (fleet.start("--workers", count, BROKER=address) for count in (1, 2))
    assert (one.wait(), two.wait()) == (1, 1)
    assert two.log.splitlines() == one.log.splitlines() and "Check `broker`" in two.log


@long
def test_until_idle_waits_for_a_retry_a_restart_and_the_pipeline_that_they_feed(fleet):
    fleet.kafka.create(fleet.topic, 4), fleet.kafka.create(f"{fleet.name}-later", 4)
    fleet.send(range(30))
    fleet.send([30], do="retry")
    supervisor = fleet.start("--until-idle", "--port", 0, CHAINED="1")
    port = Port(supervisor)
    until(lambda: len(fleet.effects("later")) == 30 and port.metric("semel_ready") == 2)
    until(lambda: port.metric("semel_lag_offsets") == 0)
    until(lambda: [r["outcome"] for r in fleet.kafka.json(f"{fleet.name}-audit")].count("completed") == 60)
    [retrying] = fleet.read("retrying")
    os.kill(retrying, signal.SIGKILL)
    until(lambda: fleet.read("retrying") != [retrying])
    assert supervisor.running
    fleet.touch("go")
    assert supervisor.wait() == 0
    assert fleet.effects() == fleet.effects("later") == once(range(31))


@long
def test_until_idle_gives_up_on_a_worker_that_keeps_dying(fleet):
    fleet.touch("crash")
    supervisor = fleet.start("--until-idle")
    for pause in ("0.5", "1", "2", "4"):
        until(lambda pause=pause: f"starts again in {pause} s" in supervisor.log)
    assert supervisor.wait() == 1
    assert re.search(r"Error: Worker \d has ended 5 times in a row", supervisor.log)


@long
def test_each_worker_has_a_static_id_and_comes_back_to_its_partitions(fleet):
    supervisor = fleet.ready(options={"instance": "shop-0", "session_timeout": "10m"})

    def members():
        group = fleet.kafka.admin.describe_consumer_groups([fleet.name])[fleet.name].result(60)
        return sorted(member.group_instance_id for member in group.members)

    def assignments(worker):
        return re.findall(rf"\[worker {worker}\] .* runs partitions (\[.*\])", supervisor.log)

    assert members() == ["shop-0.1", "shop-0.2"]
    steady, restless = assignments(1), assignments(2)
    os.kill(fleet.pids()[2], signal.SIGKILL)
    until(lambda: assignments(2) == [*restless, restless[-1]])
    fleet.send(range(20))
    until(lambda: fleet.effects() == once(range(20)))
    assert (members(), assignments(1)) == (["shop-0.1", "shop-0.2"], steady)


@long
def test_the_embedded_broker_outlasts_every_worker_and_ends_with_the_supervisor(fleet):
    supervisor = fleet.start("--port", 0, BROKER="embedded")
    fleet.port = Port(supervisor)
    assert fleet.port.ask("/readyz") == (503, "Worker 1: It is starting.\nWorker 2: It is starting.\n")
    until(lambda: "Starting 2 workers" in supervisor.log, timeout=180)  # the broker's own patience
    fleet.until_shared()
    [jvm] = [each for each in fleet.family() if each.name() == "java"]
    for pid in fleet.pids().values():
        os.kill(pid, signal.SIGKILL)
    assert [fleet.hook({"id": id})[0] for id in range(10)] == [200] * 10
    until(lambda: fleet.effects() == once(range(10)))
    assert living([jvm])
    supervisor.terminate()
    assert supervisor.wait() == 0
    assert not living([jvm])


@long
@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_long_log_lines_are_whole_in_a_pipe(fleet, loop):
    supervisor = fleet.ready("--loop", loop, under=["sh", "-c", '"$@" 2>&1 | cat', "sh"], SEMEL_LOG_FORMAT="json")
    fleet.send(range(8), do="shout")
    until(lambda: len(fleet.effects()) == 8 and supervisor.log.count('"logger":"shop"') == 160)
    until(lambda: supervisor.log.endswith("\n"))
    shouts = [line for line in map(json.loads, supervisor.log.splitlines()) if line["logger"] == "shop"]
    assert {(line["worker"], len(line["message"]), len(set(line["message"]))) for line in shouts} == {
        ("1", 100_000, 1),
        ("2", 100_000, 1),
    }


@long
def test_more_workers_than_partitions_is_told_once_and_they_have_the_whole_environment(fleet):
    fleet.kafka.create(fleet.topic, 2)
    fleet.send([1])
    arguments = "--until-idle", "--workers", 3, "--loop", "uvloop"
    supervisor = fleet.start(*arguments, options={"partitions": 2}, under=["env", "ODD.NAME=kept"])
    assert supervisor.wait() == 0
    assert supervisor.log.count('There are 3 workers, but fewer partitions: "events" has 2.') == 1
    assert supervisor.log.count("Give it --port") == 1
    assert [call["odd"] for call in fleet.calls()] == ["kept"]
