"""A JSON Schema of the TOML, made from the signatures that `building` reads."""

import inspect
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from importlib.metadata import entry_points
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from semel import sources
from semel.config.building import Parameters, parameters_of, step_class
from semel.core import notify, retention
from semel.core.security import Security
from semel.kafka.app import _FAUST_OPTIONS, App
from semel.pipeline.stage import Stage
from semel.pipeline.switches import PauseWhen

Schema = dict[str, Any]

_PLAIN = {bool: "boolean", int: "integer", float: "number"} | dict.fromkeys((str, Path, date, datetime), "string")
_TEXTS = {
    "variable": {"type": "string", "pattern": r"^\$\{[^{}]+\}$"},
    "text_with_variable": {"type": "string", "pattern": r"\$\{[^{}]+\}"},
    "duration": {"type": "string", "pattern": r"^((\d+(\.\d+)? ?(ms|[wdhms]) ?)+|forever)$|\$\{[^{}]+\}"},
}


def schema() -> Schema:
    """It covers the step types that are installed. Rules between options are left to `semel check`."""
    pipelines = {"type": "object", "minProperties": 1, "additionalProperties": _ref("pipeline")}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A semel app",
        "type": "object",
        "properties": {"app": _ref("app"), "pipelines": pipelines},
        "required": ["app", "pipelines"],
        "additionalProperties": False,
        "definitions": {"app": _app(), "pipeline": _pipeline(), "source": _source(), "step": _step(), **_TEXTS},
    }


def _app() -> Schema:
    kafka = _table(parameters_of(Security), nested=True)
    kafka["properties"]["tls"] |= _any_of([{"enum": [True, False, "true", "false"]}, _ref("variable")])
    del kafka["properties"]["tls"]["type"], kafka["properties"]["token"]  # a token is a function
    told = _any_of([{"type": "string"}, _table(parameters_of(notify._read), nested=True)])
    kept = _table(parameters_of(retention.read_table), nested=True)
    queries = {"type": "array", "items": _table(parameters_of(PauseWhen), nested=True)}
    app = _table(parameters_of(App), kafka=kafka, notify=told, retention=kept, pause_when=queries)
    # As a pattern, so that an editor offers semel's own options alone.
    faust = "|".join(sorted(_FAUST_OPTIONS - app["properties"].keys()))
    return app | {"patternProperties": {f"^({faust})$": {}}, "additionalProperties": False}


def _pipeline() -> Schema:
    steps = {"type": "array", "items": _ref("step")}
    table = _table(parameters_of(App.pipeline, "self", "name"), source=_ref("source"), steps=steps)
    either = [("topic", "source"), ("key", "envelope")]
    return table | {"allOf": [{"anyOf": [{"required": [name]} for name in pair]} for pair in either]}


def _source() -> Schema:
    kinds = {name: parameters_of(getattr(sources, kind)) for name, kind in sources.TYPES.items()}
    return {
        "type": "object",
        "properties": {"type": _any_of([{"enum": list(kinds)}, _ref("text_with_variable")])},
        "required": ["type"],
        "allOf": _by_type(kinds),
    }


def _step() -> Schema:
    common = parameters_of(Stage, "step")
    names = sorted(entry_points(group="semel.steps").names)
    kinds = {name: parameters_of(step_class(name)) for name in names}
    table = _table(common, type=_any_of([{"enum": names}, {"type": "string"}]))  # another package may add a type
    return table | {"required": ["name", "type"], "additionalProperties": True, "allOf": _by_type(kinds, *common)}


def _by_type(kinds: Mapping[str, Parameters], *common: str) -> list[Schema]:
    shared: dict[str, Any] = {name: {} for name in ("type", *common)}
    return [
        {"if": {"properties": {"type": {"const": name}}, "required": ["type"]}, "then": _table(parameters, **shared)}
        for name, parameters in kinds.items()
    ]


def _table(parameters: Parameters, /, nested: bool = False, **given: Schema) -> Schema:
    named = {name: each for name, each in parameters.items() if each.kind is not each.VAR_KEYWORD}
    return {
        "type": "object",
        "properties": {name: _option(each, nested) for name, each in named.items()} | given,
        "required": [name for name, each in named.items() if each.default is each.empty],
        "additionalProperties": len(named) < len(parameters),
    }


def _option(parameter: inspect.Parameter, nested: bool) -> Schema:
    forms = _forms(parameter.annotation)
    types = {form.get("type") for form in forms}
    # The reader turns a variable into a number or a boolean, but not inside an option's own table.
    if not nested and types and types <= {"boolean", "integer", "number"}:
        forms.append(_ref("variable"))
    default = parameter.default.total_seconds() if isinstance(parameter.default, timedelta) else parameter.default
    return _any_of(forms) | ({"default": default} if isinstance(default, str | int | float) else {})


def _forms(annotation: Any) -> list[Schema]:
    """The ways to write such a value. TOML has none for None, a function or a tuple."""
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, UnionType):
        if timedelta in arguments and str in arguments:
            return [_ref("duration"), {"type": "number"}]
        return [form for argument in arguments for form in _forms(argument)]
    if origin is Literal:
        return [{"enum": list(arguments)}, _ref("text_with_variable")]
    inner = arguments[-1] if arguments else Any
    if origin in (list, Sequence):
        return [{"type": "array", "items": _any_of(_forms(inner))}]
    if origin in (dict, Mapping):
        return [{"type": "object", "additionalProperties": _any_of(_forms(inner))}]
    return [{"type": _PLAIN[origin]}] if origin in _PLAIN else []


def _any_of(forms: list[Schema]) -> Schema:
    """With no form, anything passes."""
    distinct = [form for number, form in enumerate(forms) if form not in forms[:number]]
    return {"anyOf": distinct} if len(distinct) > 1 else dict(*distinct)


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}
