"""Every link in the manual leads somewhere, and every page can be found."""

import pytest
import yaml

from tests.docs.pages import DOCS, PAGES, README, anchors, links
from tests.support.workers import ROOT


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_and_anchor_resolves(page):
    assert [link for link in links(page) if "://" not in link and not resolves(link, page)] == []


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {ROOT / link.partition("#")[0] for link in links(README)} == {README}


def test_every_alert_links_to_its_own_section_of_the_runbook():
    rules = yaml.safe_load((ROOT / "config/alerts.yaml").read_text())["groups"][0]["rules"]
    sections = {anchor for anchor in anchors(DOCS / "runbook.md") if anchor.startswith("semel")}
    assert {rule["alert"].lower() for rule in rules} == sections
    for rule in rules:
        assert rule["annotations"]["runbook_url"] == f"docs/runbook.md#{rule['alert'].lower()}"
