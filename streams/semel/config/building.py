"""Make an app from a TOML document. The options are the parameters of what is made, so none is listed here."""

import inspect
import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from importlib.metadata import entry_points
from typing import Any, get_type_hints

from semel import sources
from semel.config.variables import filled
from semel.core.errors import ConfigError, within
from semel.core.options import unknown
from semel.kafka.app import App
from semel.pipeline.pipeline import Pipeline
from semel.pipeline.source import Source
from semel.pipeline.stage import Stage
from semel.pipeline.step import Step

Table = dict[str, Any]
Parameters = Mapping[str, inspect.Parameter]

_RESULT = re.compile(r"(?<![\w.])result\(\s*'([\w.-]+)'\s*\)")


def build(document: Table) -> App:
    for name, value in document.items():
        if not isinstance(value, dict | list):
            raise ConfigError(f"{name} is outside any table. Move it under [app] or [pipelines.NAME].")
        if name == "steps":
            raise ConfigError("steps belong to a pipeline. Write each under [[pipelines.NAME.steps]].")
        if name == "pause_when":
            raise ConfigError("pause_when belongs to the app. Write each under [[app.pause_when]].")
        if name not in ("app", "pipelines"):
            raise unknown("table", name, ["app", "pipelines"])
    if "app" not in document:
        raise ConfigError('[app] is missing. Add it, with a name and a broker, such as broker = "embedded".')
    with within("[app]"):
        options = _table(document["app"], "[app]")
        if isinstance(options.get("pause_when"), dict):
            raise ConfigError("pause_when: write each under [[app.pause_when]], with double brackets.")
        app = App(**_arguments(options, parameters_of(App)))
    with within("[pipelines]"):
        pipelines = _table(document.get("pipelines", {}), "[pipelines.NAME]")
    if not pipelines:
        raise ConfigError("it has no pipeline. Add one under [pipelines.NAME].")
    for name, table in pipelines.items():
        _add_pipeline(app, name, table)
    return app


def _add_pipeline(app: App, name: str, table: object) -> None:
    header = f"[[pipelines.{name}.steps]]"
    if not isinstance(table, dict | list):
        raise ConfigError("[pipelines] lacks the pipeline's name. Write [pipelines.NAME].")
    with within(f'pipeline "{name}"'):
        options = _table(table, f"[pipelines.{name}]")
        steps = options.pop("steps", [])
        source = options.pop("source", None)
        arguments = _arguments(options, parameters_of(app.pipeline, "name"), "steps")
        if source is not None:
            with within("source"):
                arguments["source"] = _source(_table(source, f"[pipelines.{name}.source]"))
        if not isinstance(steps, list) or not all(isinstance(step, dict) for step in steps):
            raise ConfigError(f"steps: write each under {header}, with double brackets.")
    pipeline = app.pipeline(name, **arguments)
    for number, step in enumerate(steps, 1):
        _add_step(pipeline, number, dict(step))


def _source(table: Table) -> Source:
    with within("type"):
        name = filled(table.pop("type", None))
    if not isinstance(name, str):
        raise ConfigError(f"type is missing or is not text. Choose from: {', '.join(sources.TYPES)}.")
    if name not in sources.TYPES:
        raise unknown("source type", name, sources.TYPES)
    kind: type[Source] = getattr(sources, sources.TYPES[name])
    return kind(**_arguments(table, parameters_of(kind)))


def _add_step(pipeline: Pipeline, number: int, table: Table) -> None:
    label = f'"{table["name"]}"' if isinstance(table.get("name"), str) else number
    with within(f'pipeline "{pipeline.name}", step {label}'):
        kind = step_class(table.pop("type", None))
        common = parameters_of(Stage, "step")
        arguments = _arguments(table, {**parameters_of(kind), **common})
        options = {name: arguments.pop(name) for name in common if name in arguments}
        step = kind(**arguments)
        for option, value in table.items():
            with within(option):
                _check_results(value, [stage.name for stage in pipeline.stages])
    pipeline.step(options.pop("name"), step, **options)


def _check_results(value: object, earlier: list[str]) -> None:
    """At run time, the result of a step that has not run is just null."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_results(item, earlier)
    for name in _RESULT.findall(value) if isinstance(value, str) else ():
        if not earlier:
            raise ConfigError(f"result('{name}') is read in the first step. Move this step after \"{name}\".")
        if name not in earlier:
            raise unknown("earlier step", name, earlier)


def step_class(name: object) -> type[Step]:
    known = entry_points(group="semel.steps")
    with within("type"):
        name = filled(name)
    if not isinstance(name, str):
        raise ConfigError(f"type is missing or is not text. Choose from: {', '.join(sorted(known.names))}.")
    if name not in known.names:
        raise unknown("step type", name, known.names)
    try:
        found = known[name].load()
    except (ImportError, AttributeError) as error:
        raise ConfigError(f'type: "{name}" cannot be loaded: {error}. Install its package again.') from None
    if not (isinstance(found, type) and issubclass(found, Step)):
        raise ConfigError(f'type: "{name}" is {known[name].value}, which should be a subclass of semel.steps.Step.')
    return found


def _table(value: object, header: str) -> Table:
    if not isinstance(value, dict):
        raise ConfigError(f"it should be a table. Write {header}, with single brackets.")
    return dict(value)


def parameters_of(maker: Callable[..., object], *given: str) -> Parameters:
    try:
        hints = get_type_hints(maker.__init__ if isinstance(maker, type) else maker)  # type: ignore[misc]
    except NameError:  # a class may name types that it imports for type checkers alone
        hints = {}
    return {
        name: parameter.replace(annotation=hints.get(name))
        for name, parameter in inspect.signature(maker).parameters.items()
        if name not in given and parameter.kind is not parameter.VAR_POSITIONAL
    }


def _arguments(table: Table, parameters: Parameters, *also: str) -> Table:
    """The table filled in, once its names fit the parameters. Values are for the receiver to check."""
    named = {name: each for name, each in parameters.items() if each.kind is not each.VAR_KEYWORD}
    open_ended = len(named) < len(parameters)
    missing = [name for name, each in named.items() if each.default is each.empty and name not in table]
    for name in table:
        # A misspelt option is the likeliest reason for a missing one, so it is named first.
        if name not in named and (not open_ended or get_close_matches(name, missing)):
            raise unknown("option", name, [*named, *also])
    if missing:
        raise ConfigError(f"{missing[0]} is missing. It has no default, so set it.")
    arguments = {}
    for name, value in table.items():
        with within(name):
            arguments[name] = filled(value, named[name].annotation if name in named else None)
    return arguments
