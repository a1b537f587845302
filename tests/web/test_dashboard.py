"""Prometheus evaluates each of the dashboard's queries over two scrapes of a real worker."""

import json
import re
import subprocess

import pytest

from tests.support.waiting import until
from tests.support.workers import ROOT
from tests.web.support import Port
from tests.web.test_deployment import tool

DASHBOARD = json.loads((ROOT / "config/grafana.json").read_text())
MISTAKES = [
    ("semel_open_events", "semel_open_event"),
    ("pipeline=~", "pipelin=~"),
    ("by (pipeline, step)", "by (pipeline, stepp)"),
    ("{{topic}}", "{{topics}}"),
    ("received|processing", "received|running"),
    (", le)", ")"),
    ("label_values(semel_ready, app)", "label_values(semel_ready, apps)"),
    ("sum(semel_ready", "sum((semel_ready"),
]


def checks(dashboard):
    """Expressions that each give a sample if the dashboard is right."""
    queries = [
        (it["expr"], it.get("legendFormat", "")) for panel in dashboard["panels"] for it in panel.get("targets", ())
    ]
    for variable in dashboard["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        queries.append((selector, f"{{{{{label}}}}}"))
    for query, legend in queries:
        yield f"({query}) > -Inf"  # which NaN is not
        for choices in re.findall(r'=~"(\w+(?:\|\w+)+)"', query):
            yield from (query.replace(choices, choice) for choice in choices.split("|"))
        for label in re.findall(r"{{(\w+)}}", legend):
            yield having(query, label)
        # A label that does not exist is no error to Prometheus, which groups all under it.
        selector = re.search(r"semel_\w+", query)[0]
        for labels in re.findall(r"\b(?:by|on) \((.*?)\)", query):
            yield from (f'{selector}{{{label}!=""}}' for label in labels.split(", "))


def having(query, label):
    return (
        f'label_replace({query}, "has", "1", "{label}", ".+") and on (has) label_replace(vector(1), "has", "1", "", "")'
    )


def evaluate(expressions, scrapes, app, file):
    values = {}
    for samples in scrapes:
        for sample in samples:
            labels = sample.labels | {"job": "semel", "instance": "worker:8080"}
            text = ",".join(f"{name}={json.dumps(value)}" for name, value in labels.items())
            values.setdefault(f"{sample.name}{{{text}}}", []).append(f"{sample.value:f}")

    def filled(query):
        return query.replace("$app", app).replace("$pipeline", "events").replace("$__rate_interval", "4m")

    one = {"eval_time": "1m", "exp_samples": [{"labels": "{}", "value": 1}]}
    test = {
        "interval": "1m",
        "input_series": [{"series": series, "values": " ".join(each)} for series, each in values.items()],
        "promql_expr_test": [{"expr": f"group({filled(each)})"} | one for each in expressions],
    }
    file.write_text(json.dumps({"tests": [test]}))
    return subprocess.run([tool("promtool"), "test", "rules", file], capture_output=True, text=True)


def test_every_query_has_data_and_a_misspelt_one_has_none(start, kafka, name, tmp_path):
    if not tool("promtool"):
        pytest.skip("promtool is not installed")
    topic = kafka.create(f"{name}-events", 1)
    port, scrapes = Port(start("--port", 0)), []
    for id in (1, 2):
        kafka.produce(topic, [{"id": id}])
        until(lambda id=id: port.metric("semel_outcomes_total", outcome="completed") == id)
        until(lambda: port.metric("semel_lag_offsets") is not None)
        scrapes.append(port.samples())

    right = set(checks(DASHBOARD))
    done = evaluate(right, scrapes, name, tmp_path / "right.json")
    assert done.returncode == 0, done.stdout + done.stderr
    for text, mistake in MISTAKES:
        wrong = set(checks(json.loads(json.dumps(DASHBOARD).replace(text, mistake, 1)))) - right
        done = evaluate(wrong, scrapes, name, tmp_path / "wrong.json")
        assert done.returncode == 1 and "expr: " in done.stdout + done.stderr, mistake


def test_panels_use_the_variables_and_show_no_stale_or_missing_figure_as_good():
    panels = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
    assert [variable["name"] for variable in DASHBOARD["templating"]["list"]] == ["datasource", "app", "pipeline"]
    for panel in panels:
        assert panel["datasource"]["uid"] == "${datasource}"
        assert all('app="$app"' in target["expr"] for target in panel["targets"])
        if panel["type"] == "stat":
            [missing] = panel["fieldConfig"]["defaults"]["mappings"]
            assert panel["targets"][0]["instant"] and missing["options"]["result"]["color"] in ("orange", "red")
