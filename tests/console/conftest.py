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


def pytest_generate_tests(metafunc):
    """Every test of a page runs in both browsers. Firefox is left to the long run, unless its module asks for it."""
    if "browser" in metafunc.fixturenames:
        marks = () if getattr(metafunc.module, "ALWAYS_IN_FIREFOX", False) else pytest.mark.long
        metafunc.parametrize("browser", ["chromium", pytest.param("firefox", marks=marks)], indirect=True)


@pytest.fixture(scope="module")
def browser(request):
    """For one module only, because Playwright keeps an event loop running in this thread."""
    if not (program := shutil.which(request.param)):
        pytest.skip(f"there is no {request.param} on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        if request.param == "firefox":
            # A stock Firefox, over WebDriver BiDi. Playwright 1.66 sends a command that Debian's lacks.
            yield playwright.firefox.launch(executable_path=program, channel="moz-firefox")
        else:
            yield playwright.chromium.launch(executable_path=program, args=[*FLAGS, "--disable-component-update"])


@pytest.fixture
def page(browser):
    """It fails the test on a script's error, a breach of the security policy, or a request to another host."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        yield page
    assert not faults
