"""Turn what `-A` names into an app."""

import re
import sys
from importlib import import_module
from pathlib import Path

from semel.config.building import build
from semel.config.document import read
from semel.core.errors import ConfigError, within
from semel.kafka.app import App
from semel.pipeline.switches import check_pause_when

_REFERENCE = re.compile(r"(\w+(?:\.\w+)*)(?::(\w+(?:\.\w+)*))?")


def load(target: str | Path) -> App:
    """The app in a TOML file, or at `"module:attribute"`. A file gives a new app each time."""
    path, name = Path(target), str(target)
    with within(name):
        if path.suffix == ".py" or ".py:" in name:
            raise ConfigError(f'name the module, not its file: "{Path(name.split(".py")[0]).name}:app".')
        reference = _REFERENCE.fullmatch(name)
        if reference and path.suffix.lower() != ".toml" and not path.is_file():
            _importable(Path.cwd())
            return _checked(_imported(reference[1], reference[2] or "app"))
        document = read(path)
        _importable(Path.cwd(), path.absolute().parent)
        return _checked(build(document))


def _checked(app: App) -> App:
    """For what shows only once it has all its pipelines and steps."""
    check_pause_when(app.pause_when, app.pipelines.values())
    owners: dict[str, str] = {}
    for name, pipeline in app.pipelines.items():
        path = pipeline.source.path if pipeline.source else None
        if path and (owner := owners.setdefault(path, name)) != name:
            raise ConfigError(f'pipelines "{owner}" and "{name}" have the same path, {path}. Give each its own.')
    return app


def _importable(*folders: Path) -> None:
    for folder in map(str, folders):
        if folder not in sys.path:
            sys.path.insert(0, folder)


def _imported(name: str, attribute: str) -> App:
    try:
        module = import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # one of the module's own imports, which its traceback shows best
        raise ConfigError(
            f'there is no file of this name and no module "{error.name}". '
            'Name a TOML file, or "module:attribute" of a module that is installed or in the working directory.'
        ) from None
    app: object = module
    for part in attribute.split("."):
        app = getattr(app, part, None)
    if not isinstance(app, App):
        apps = [f'"{name}:{each}"' for each, value in vars(module).items() if isinstance(value, App)]
        fix = f"Did you mean {' or '.join(apps)}?" if apps else "Make one there: app = semel.App(...)."
        raise ConfigError(f'"{name}" has no semel.App called "{attribute}". {fix}')
    return app
