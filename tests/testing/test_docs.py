"""The manual's examples run, and its step type is found by a real entry point."""

import re
import subprocess
import sys
import tomllib

from semel.testing import Simulation
from tests.support.workers import ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_examples_pass_under_plain_pytest(tmp_path):
    for name, page in (("app", "testing.md"), ("step", "steps/writing.md")):
        (tmp_path / f"test_{name}.py").write_text("\n".join(blocks(page, "python")))
    run = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0 and "15 passed" in run.stdout, run.stdout


def test_a_step_registered_by_entry_point_works_from_toml(tmp_path, monkeypatch):
    [(group, entries)] = tomllib.loads(blocks("steps/writing.md", "toml")[0])["project"]["entry-points"].items()
    site, out = tmp_path / "site", tmp_path / "out"
    info = site / "semel_files-1.0.dist-info"
    info.mkdir(parents=True)
    out.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: semel-files\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[{group}]\nwrite_file = {entries['write_file']}\n")
    (site / "semel_files.py").write_text(blocks("steps/writing.md", "python")[0])
    monkeypatch.syspath_prepend(site)
    (tmp_path / "semel.toml").write_text(f"""
        app = {{ name = "shop", broker = "127.0.0.1:1" }}
        [pipelines.orders]
        topic = "orders"
        key = "id"
        remember = "1d"
        steps = [{{ name = "keep", type = "write_file", folder = "{out}", body = "total" }}]
    """)
    with Simulation(tmp_path / "semel.toml") as sim:
        sim.send({"id": 1, "total": 25}, times=2)
        sim.run()
    assert [file.read_text() for file in out.iterdir()] == ["25"]


def test_an_app_is_found_by_module_and_attribute(tmp_path, monkeypatch):
    (tmp_path / "manual_shop.py").write_text(blocks("testing.md", "python")[0])
    monkeypatch.syspath_prepend(tmp_path)
    with Simulation("manual_shop:app") as sim:
        sim.send({"id": "o1"}, times=2)
        sim.run()
    assert sys.modules.pop("manual_shop").outbox == ["o1"]


def test_importing_the_kit_does_not_need_pytest():
    subprocess.run([sys.executable, "-c", "import sys; sys.modules['pytest'] = None; import semel.testing"], check=True)
