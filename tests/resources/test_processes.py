"""Resources in a real worker, and in the commands that are none."""

import pytest

from tests.support.waiting import until
from tests.support.workers import ROOT, semel

APP = "tests.resources.app:app"


@pytest.fixture
def env(broker, name):
    path = ":".join(str(ROOT / part) for part in ("", "streams", "processors"))
    return {"NAME": name, "BROKER": broker.address, "PYTHONPATH": path}


@pytest.fixture
def journal(tmp_path):
    (file := tmp_path / "journal").touch()
    (tmp_path / "events.jsonl").write_text('{"id": 1}\n')
    return lambda: file.read_text().splitlines()


def test_a_worker_closes_them_after_its_running_call(env, workers, journal, tmp_path):
    sent = semel("-A", APP, "send", "orders", "events.jsonl", env=env, cwd=tmp_path)
    assert journal() == ["codec opens", "crm opens", "crm closes", "codec closes"], sent.stderr
    (tmp_path / "journal").write_text("")
    worker = workers(APP, env=env)
    until(lambda: "call starts with crm" in journal())
    worker.terminate()
    until(lambda: "Stopping" in worker.log)
    (tmp_path / "go").touch()
    assert worker.wait() == 0
    calls = ["call starts with crm", "call ends with crm"]
    assert journal() == ["codec opens", "crm opens", *calls, "crm closes", "codec closes"]


@pytest.mark.parametrize("command", ["run", "check", "check --sample events.jsonl"])
def test_one_that_fails_to_open_is_named(env, journal, tmp_path, command):
    done = semel("-A", APP, *command.split(), env=env | {"TROUBLE": "open"}, cwd=tmp_path)
    assert done.returncode == 1 and 'resource "crm" failed to open: OSError: no route' in done.stderr
    assert "hunter22" not in done.stderr + done.stdout and "Traceback" not in done.stderr
    assert journal() == ["codec opens", "codec closes"]


def test_check_opens_them_unless_it_is_offline(env, journal, tmp_path):
    done = semel("-A", APP, "check", "--offline", "--sample", "events.jsonl", env=env, cwd=tmp_path)
    assert (done.returncode, journal()) == (1, []) and "--offline opens none" in done.stderr
    done = semel("-A", APP, "check", "--sample", "events.jsonl", env=env, cwd=tmp_path)
    assert "1 event: 1 new" in done.stdout and "Every resource and step opens" in done.stdout
    assert journal() == ["codec opens", "crm opens", "crm closes", "codec closes"]


@pytest.mark.long
def test_one_that_fails_to_close_is_named(env, journal, tmp_path):
    done = semel("-A", APP, "run", "--until-idle", env=env | {"TROUBLE": "close"}, cwd=tmp_path)
    assert done.returncode == 2 and 'resource "crm" failed to close: it yielded twice' in done.stderr
    assert journal()[-1] == "codec closes"


@pytest.mark.long
@pytest.mark.parametrize("trouble", ["hang", "step"])
def test_a_start_that_does_not_finish_closes_those_that_are_open(env, workers, journal, trouble):
    worker = workers(APP, env=env | {"TROUBLE": trouble})
    until(lambda: "crm opens" in journal())
    if trouble == "hang":
        worker.terminate()
    assert (worker.wait(), journal()[-1]) == (0 if trouble == "hang" else 2, "codec closes")
