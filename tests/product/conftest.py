import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import SERVERS
from tests.rig.rabbit import Rabbit

PATIENCE_MS = 45_000
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
]
# Fewer processes, and less optimising and garbage collection for scripts that are gone a few seconds later.
FRUGAL = [
    "--in-process-gpu",
    "--enable-features=NetworkServiceInProcess2",
    "--js-flags=--max-optimized-bytecode-size=0 --no-maglev --min-semi-space-size=64 --initial-old-space-size=300",
]


@pytest.fixture
def rabbit(running_nodes):
    """On the last server only. What differs between RabbitMQ's versions is tested in `rabbitmq/` and `contract/`."""
    rabbit = Rabbit(running_nodes(SERVERS[-1]))
    yield rabbit
    rabbit.close()


@pytest.fixture(scope="package")
def browser():
    """Only for this folder: while Playwright is open, no other test in this thread can start an event loop."""
    chromium = shutil.which("chromium-headless-shell")
    assert chromium, "Chromium is not installed; scripts/test installs it"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET + FRUGAL)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1400, "height": 1400}, reduced_motion="reduce")
    page.set_default_timeout(PATIENCE_MS)
    yield page
    for context in browser.contexts:
        context.close()
