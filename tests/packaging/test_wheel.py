"""What the wheel holds and declares. `make dist-check` installs it."""

import ast
import re
import sys
import zipfile
from importlib.metadata import PathDistribution, packages_distributions

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.support.workers import ROOT

SOURCES = {
    str(path.relative_to(ROOT / folder)): path
    for folder in ("streams", "processors")
    for path in (ROOT / folder).rglob("*")
    if path.is_file() and "__pycache__" not in path.parts
}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    [built] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"])
    with zipfile.ZipFile(built) as archive:
        yield archive


@pytest.fixture(scope="module")
def package(wheel):
    [info] = [path for path in zipfile.Path(wheel).iterdir() if path.name.endswith(".dist-info")]
    return PathDistribution(info)


def test_it_holds_every_file_of_both_packages_and_no_other(wheel):
    held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert held == SOURCES.keys()
    assert held >= {"semel/py.typed", "semel_processors/py.typed", "semel/cli/demo/shop.toml"}


def test_it_has_its_licence(package):
    assert package.metadata["License-Expression"] == "Apache-2.0"
    assert "Apache License" in package.read_text("licenses/LICENSE")


def test_it_has_the_command_and_every_built_in_step(package):
    import semel_processors

    assert package.entry_points.select(group="console_scripts")["semel"].load().name == "main"
    steps = package.entry_points.select(group="semel.steps")
    for_python_alone = ["Transactional"]
    assert sorted([*(step.load().__name__ for step in steps), *for_python_alone]) == sorted(semel_processors.__all__)


def test_every_library_that_the_source_imports_is_declared(package):
    def plain(requirement):
        return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")

    declared = {plain(each) for each in package.requires if not re.search("extra == .(dev|bench).", each)}
    imported = set()
    for name, path in SOURCES.items():
        for node in ast.walk(ast.parse(path.read_bytes())) if name.endswith(".py") else ():
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    libraries = imported - sys.stdlib_module_names - {"semel", "semel_processors"}
    homes = packages_distributions()
    assert "faust" in libraries
    assert {name for name in libraries if not declared & set(map(plain, homes.get(name, [name])))} == set()
