import shutil

import pytest

from tests.console.shop import Shop

# Playwright adds the flags that keep Chromium from calling home.
FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-sync"]


@pytest.fixture
def shop():
    with Shop() as made:
        yield made


@pytest.fixture
def console(shop):
    with shop.console() as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    """For one module only, because Playwright keeps an event loop running in this thread."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*FLAGS, "--disable-component-update"])


@pytest.fixture
def page(browser):
    """It fails the test on a script's error, a breach of the security policy, or a request to another host."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        yield page
    assert not faults
