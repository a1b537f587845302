"""List the public surface, one fact a line. `python -m tests.compatibility.surface` adds what is new to the pins."""

import dataclasses
import inspect
import re
from importlib import import_module
from pathlib import Path

import click

import semel
from semel.cli import main
from semel.config.schema import schema
from semel.web.monitor import Monitor
from tests.support.workers import ROOT

PINS = Path(__file__).with_name("surface.txt")
MODULES = ("semel", "semel.sources", "semel.steps", "semel.testing", "semel_processors")
#: A public class also has members for the engine's use. Those that the manual shows as code are promised.
DOCUMENTED = {
    name for page in ROOT.glob("docs/**/*.md") for name in re.findall(r"(?:`|\w\.|def )(\w+)", page.read_text())
}


def surface():
    """A required parameter is in its callable's own line, so a new one is a change. A new optional one is not."""
    return {*_python(), *_toml(), *_commands("semel", main), *_routes()}


def _python():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            path, thing = f"python {module.__name__}.{name}", getattr(module, name)
            yield path
            if inspect.isfunction(thing):
                yield from _signature(path, thing)
            elif inspect.isclass(thing):
                yield from _members(path, thing)


def _members(path, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("semel")]
    yield from (f"{path} is a {base.__name__}" for base in ours[1:] if base.__name__ in ("SemelError", "Step"))
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    names = {*fields, *(name for base in ours for name in (*vars(base), *inspect.get_annotations(base)))}
    for name in names:
        member = inspect.getattr_static(kind, name, None)
        if name == "__init__" and inspect.isfunction(member):
            yield from _signature(path, member)
        elif not name.startswith("_") and name in DOCUMENTED:
            yield from _signature(f"{path}.{name}", member) if inspect.isfunction(member) else [f"{path}.{name}"]


def _signature(path, function):
    required, parameters = [], [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for number, each in enumerate(parameters, 1):
        if each.default is not each.empty:
            place = "" if each.kind is each.KEYWORD_ONLY else f", in place {number}"
            default = re.sub(" at 0x[0-9a-f]+", "", repr(each.default))
            yield f"{path} takes {each.name} = {default}{place}"
        elif each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{path} takes {each.replace(annotation=each.empty)}"
        else:
            required.append(each.name + "=" * (each.kind is each.KEYWORD_ONLY))
    yield f"{path}({', '.join(required)}){' async' * inspect.iscoroutinefunction(function)}"


def _toml():
    tables = schema()["definitions"]
    app = tables["app"]["properties"]
    found = {name: tables[name] for name in ("app", "pipeline", "step")}
    found |= {"app.kafka": app["kafka"], "app.notify": app["notify"]["anyOf"][1]}
    for name in ("source", "step"):
        found |= {f"{name}.{case['if']['properties']['type']['const']}": case["then"] for case in tables[name]["allOf"]}
    for name, table in found.items():
        yield f"toml {name} needs {', '.join(sorted(table['required'])) or 'nothing'}"
        for option, value in table["properties"].items():
            if value:  # an empty one stands for an option that every step has
                yield f"toml {name}.{option}" + (f" = {value['default']!r}" if "default" in value else "")
            for form in value.get("anyOf", ()):
                yield from (f"toml {name}.{option} may be {choice!r}" for choice in form.get("enum", ()))


def _commands(path, command):
    context = click.Context(command)
    needed = [each.name.upper() if isinstance(each, click.Argument) else each.opts[-1] for each in _required(command)]
    yield " ".join(["command", path, *needed])
    for each in command.params:
        if isinstance(each, click.Argument):
            yield f"command {path} takes {each.name.upper()}{'...' * (each.nargs == -1)}"
            continue
        default = f" = {each.default!r}" if isinstance(each.default, str | int | float) and not each.is_flag else ""
        for flag in (*each.opts, *each.secondary_opts):
            yield f"command {path} takes {flag}{' VALUE' * (not each.is_flag)}{default}"
        if each.envvar:
            yield f"command {path} reads ${each.envvar}"
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from _commands(f"{path} {name}", command.get_command(context, name))


def _required(command):
    return [each for each in command.params if each.required]


def _routes():
    for route in Monitor(semel.App("shop", broker="127.0.0.1:1"), 60).routes:
        yield f"http {route.method} {route.path}"


if __name__ == "__main__":
    pinned = PINS.read_text().splitlines() if PINS.exists() else []
    PINS.write_text("".join(f"{line}\n" for line in sorted({*pinned, *surface()})))
