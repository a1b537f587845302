def test_a_decision_and_a_replay_do_not_wait_when_no_worker_runs(project, kafka):
    project.configure(
        kafka.address, app="partitions = 1", step='type = "http_put"\nurl = "http://127.0.0.1/{id}"\nbody = "absent"'
    )
    project("send", "orders", project.write("orders.csv", "id,total\n1,5.0\n"))
    project("run", "--until-idle")
    assert project("retry", "orders", "1", "--wait", "1h").stdout.split() == ["queued", "1"]
    assert "Queued" in project("replay", "orders", "--from", "earliest", "--wait", "1h").stdout


def test_a_session_timeout_that_is_too_short_gives_the_range_and_no_crash_lines(project, kafka):
    project.configure(kafka.address, app='partitions = 1\nsession_timeout = "500ms"')
    said = project("run", "--log-format", "text", code=2).stderr
    assert "group.min.session.timeout.ms (6s by default" in said
    assert "Crashed" not in said and "NoneType" not in said and "Traceback" not in said
