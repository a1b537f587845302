"""List the public surface, one fact a line. `python -m tests.compatibility.surface` pins it."""

import dataclasses
import inspect
import re
import typing
from importlib import import_module
from pathlib import Path
from types import FunctionType

import click

import semel
from semel.cli import main
from semel.config.schema import schema
from semel.steps import BatchStep, BulkStep, Step
from semel.testing import StepContract
from semel.web.monitor import Monitor
from tests.support.workers import ROOT

PINS = Path(__file__).with_name("surface.txt")
MODULES = ("semel", "semel.sources", "semel.steps", "semel.testing", "semel_processors")
#: Users subclass these, so every member is promised.
BASES = (Step, BatchStep, BulkStep, StepContract)
#: Any other class also has members for the engine's use. Those that the manual shows as code are promised, and the
#: rest are listed as `internal`, so that none is added unseen.
DOCUMENTED = {
    name for page in ROOT.glob("docs/**/*.md") for name in re.findall(r"(?:`|\w\.|def )(\w+)", page.read_text())
}
#: Where a name in the manual misleads: whether the member is promised.
_DECIDED = {
    "Event.owner": True,
    "Expression.evaluate": True,
    "Expression.holds": True,
    "Expression.write": False,
    "Owner.epoch": True,
    "SampleEvent.record": False,
}
_PROTOCOLS = ("__call__", "__enter__", "__exit__", "__aenter__", "__aexit__", "__iter__", "__getitem__")


def surface():
    """A required parameter is in its callable's own line, so a new one is a change. A new optional one is not."""
    return {*_python(), *_toml(), *_commands("semel", main), *_routes()}


def compare(pinned):
    """The promises among these lines that are broken, and the other lines that differ."""
    differing = set(pinned) ^ surface()
    broken = {line for line in differing.intersection(pinned) if not line.startswith("internal ")}
    return sorted(broken), sorted(differing - broken)


def _python():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            path, thing = f"python {module.__name__}.{name}", getattr(module, name)
            yield path
            if typing.get_origin(thing) is typing.Literal:
                yield from (f"{path} may be {choice!r}" for choice in typing.get_args(thing))
            elif inspect.isclass(thing):
                yield from _class(path, thing)
            elif inspect.isroutine(thing):
                yield from _signature(path, thing)


def _class(path, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("semel")]
    yield from (f"{path} is a {base.__name__}" for base in ours[1:] if base in (semel.SemelError, *BASES))
    if kind in BASES:  # one line, because one more abstract method breaks every subclass
        yield f"{path} must define {', '.join(sorted(kind.__abstractmethods__))}"
    if issubclass(kind, tuple):
        yield from (f"{path} has {name} in place {number}" for number, name in enumerate(kind._fields, 1))
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    names = {*fields, *(name for base in ours for name in (*vars(base), *inspect.get_annotations(base)))}
    for name in names:
        member = inspect.getattr_static(kind, name, None)
        if name == "__init__" and inspect.isfunction(member):
            yield from _signature(path, member)
        elif name.startswith("_") and name not in _PROTOCOLS:
            continue
        elif _DECIDED.get(f"{kind.__name__}.{name}", kind in BASES or name in DOCUMENTED or name in _PROTOCOLS):
            yield from _member(f"{path}.{name}", kind, name)
        else:
            yield f"internal {path.removeprefix('python ')}.{name}"


def _member(path, kind, name):
    if isinstance(inspect.getattr_static(kind, name, None), FunctionType | classmethod | staticmethod):
        yield from _signature(path, getattr(kind, name))
        return
    yield path
    if kind in BASES and hasattr(kind, name):
        yield f"{path} = {getattr(kind, name)!r}"


def _signature(path, function):
    required, parameters = [], [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for number, each in enumerate(parameters, 1):
        if each.kind is each.POSITIONAL_ONLY:
            yield f"{path} takes {each.name} by place alone"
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
    found["app.pause_when"] = app["pause_when"]["items"]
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
    optional = [
        p.name.upper() for p in command.params if isinstance(p, click.Argument) and p.nargs == 1 and not p.required
    ]
    for count in range(len(optional) + 1):  # a call stays good when its arguments become optional
        yield " ".join(["command", path, *needed, *optional[:count]])
    for each in command.params:
        if isinstance(each, click.Argument):
            yield f"command {path} takes {each.name.upper()}{'...' * (each.nargs == -1)}"
            continue
        default = f" = {each.default!r}" if isinstance(each.default, str | int | float) and not each.is_flag else ""
        for flag in (*each.opts, *each.secondary_opts):
            yield f"command {path} takes {flag}{' VALUE' * (not each.is_flag)}{default}"
        if isinstance(each.type, click.Choice):
            yield from (f"command {path} takes {each.opts[-1]} {choice}" for choice in each.type.choices)
        if each.envvar:
            yield f"command {path} reads ${each.envvar}"
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from _commands(f"{path} {name}", command.get_command(context, name))


def _required(command):
    return [each for each in command.params if each.required]


def _routes():
    for route in Monitor(semel.App("shop", broker="127.0.0.1:1"), 60).routes:
        yield f"http {route.method} {route.path}"


@click.command()
@click.option("--drop", is_flag=True, help="Also unpin what is gone, if no release had it.")
def pin(drop):
    """Write the surface to surface.txt. What it has promised stays there."""
    broken, _ = compare(PINS.read_text().splitlines())
    PINS.write_text("".join(f"{line}\n" for line in sorted(surface().union([] if drop else broken))))
    for line in broken:
        click.echo(f"{'dropped' if drop else 'gone'}: {line}")
    if broken and not drop:
        raise click.ClickException("Users rely on these. Bring them back, or pass --drop if no release had them.")


if __name__ == "__main__":
    pin()
