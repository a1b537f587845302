"""`semel check`."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from semel.cli.common import counted, json_option, load_app, pipeline_of, print_json, printable, run_async, shown_key
from semel.cli.files import FILE, file_options
from semel.core.durations import spoken
from semel.core.errors import ConfigError
from semel.core.secrets import scrub

if TYPE_CHECKING:
    from semel.core.settings import Settings
    from semel.kafka.app import App
    from semel.operations.check import Forecast
    from semel.pipeline.pipeline import Pipeline


@click.command()
@click.option("--sample", type=FILE, metavar="FILE", help="Say what each event in this file would do.")
@click.option("--pipeline", metavar="NAME", help="Only this pipeline.")
@click.option("--offline", is_flag=True, help="Reach neither Kafka nor the steps' targets.")
@file_options
@json_option
def check(sample: Path | None, pipeline: str | None, offline: bool, as_json: bool, **reading: Any) -> None:
    """Check the app, and say what each step guarantees. No step is run."""
    from semel.cli.resources import on_demand
    from semel.operations.check import forecast
    from semel.operations.files import read_checked

    app = load_app(resources=False)
    pipelines = list(app.pipelines.values()) if pipeline is None else [pipeline_of(app, pipeline)]
    if sample and len(pipelines) != 1:
        raise ConfigError(
            f"--sample: say with --pipeline which one it is for. Choose from: {', '.join(app.pipelines)}."
        )
    for each in pipelines:
        if not each.stages:
            raise ConfigError(f'pipeline "{each.name}" has no steps, so it would do nothing. Add one.')
        if not as_json:
            _print_pipeline(_facts(each))
        elif not sample:
            print_json(_facts(each))
    if sample:
        with on_demand(app.resources.values(), offline=offline):
            events = read_checked(sample, app.settings, pipelines[0], **reading)
            _print_forecasts(forecast(app.settings, pipelines[0], events), as_json)
    reached = "Kafka and the steps' targets were not tried." if offline else run_async(_reach(app, pipelines))
    if not as_json:
        _say(f"The configuration is valid. {reached}")


async def _reach(app: "App", pipelines: "list[Pipeline]") -> str:
    from semel.engine import open_steps
    from semel.kafka.connection import EMBEDDED, connect
    from semel.operations.check import topics_to_make
    from semel.pipeline.resources import Resources

    settings, resources = app.settings, Resources(app.resources.values())
    with resources.running():
        await resources.open()
        try:
            for pipeline in pipelines:
                await (await open_steps(settings, pipeline)).aclose()
        finally:
            await resources.close()
    opens = "Every resource and step opens." if app.resources else "Every step opens."
    if settings.broker == EMBEDDED and not _embedded_runs(settings):
        return f"{opens} The embedded broker starts with the first command that needs it."
    async with connect(settings) as log:
        missing = await topics_to_make(log, settings, pipelines)
    topics = f"A worker will make these topics: {', '.join(missing)}." if missing else "Its topics are in order."
    return f"{opens} Kafka answers. {topics}"


def _embedded_runs(settings: "Settings") -> bool:
    from semel.broker import Broker
    from semel.broker.ports import is_free

    broker = Broker(settings.data_dir / "broker")
    return broker.log.exists() and not is_free(broker.port)


def _facts(pipeline: "Pipeline") -> dict[str, Any]:
    from semel.operations.check import guarantee

    return {
        "pipeline": pipeline.name,
        "topics": pipeline.topics,
        "when": pipeline.when and pipeline.when.text,
        "key": [part.text for part in pipeline.key],
        "order_by": [part.text for part in pipeline.order_by],
        "remember": "forever" if pipeline.remember is None else spoken(pipeline.remember),
        "steps": [
            {
                "name": stage.name,
                "kind": stage.kind,
                "when": stage.when and stage.when.text,
                "guarantee": guarantee(stage),
            }
            for stage in pipeline.stages
        ],
    }


def _print_pipeline(facts: dict[str, Any]) -> None:
    key, lane = " and ".join(facts["key"]), " and ".join(facts["order_by"])
    remembered = "forever" if facts["remember"] == "forever" else f"for {facts['remember']}"
    _say(f'Pipeline "{facts["pipeline"]}" reads {", ".join(facts["topics"])}.', bold=True)
    if facts["when"]:
        _say(f"  It takes only events for which {facts['when']}.")
    _say(f"  Deliveries with the same {key} are one event, which is remembered {remembered}.")
    _say(f"  Events with the same {lane} run in order." if lane else "  Events run in any order.")
    for number, step in enumerate(facts["steps"], 1):
        condition = f", when {step['when']}" if step["when"] else ""
        _say(f"  {number}. {step['name']}{condition}. {step['guarantee']}")
    _say("")


def _print_forecasts(forecasts: "Iterable[Forecast]", as_json: bool) -> None:
    outcomes: Counter[str] = Counter()
    for each in forecasts:
        outcomes[each.outcome] += 1
        if as_json:
            print_json(each._asdict())
            continue
        key = f", key {shown_key(each.key)}" if each.key else ""
        lane = f", lane {shown_key(each.lane)}" if each.lane not in ((), each.key) else ""
        item = f", item {each.item}" if each.item else ""
        _say(f"Event {each.event}{item}{key}{lane}: {each.outcome}" + (f" ({each.reason})" if each.reason else ""))
        for name, preview in each.steps.items():
            _say(f"  {name}: {preview}")
    if not as_json:
        counts = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common())
        _say(f"{counted(outcomes.total(), 'event')}: {counts}." if counts else "The sample holds no events.", bold=True)
        _say("")


def _say(line: str, *, bold: bool = False) -> None:
    click.secho(printable(scrub(line)), bold=bold)
