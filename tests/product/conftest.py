import shutil
import socket
from contextlib import suppress
from functools import partial

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import SERVERS
from tests.rig.rabbit import Rabbit

PATIENCE_MS = 45_000
REPLACE_LOCAL_STORAGE = "items => { localStorage.clear(); items.forEach(it => localStorage[it.name] = it.value) }"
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
    "--process-per-site",
    "--enable-features=NetworkServiceInProcess2",
    "--js-flags=--max-optimized-bytecode-size=0 --no-maglev --no-flush-bytecode --single-threaded-gc "
    "--min-semi-space-size=64 --initial-old-space-size=300",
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


@pytest.fixture(scope="package")
def browser_port():
    """The dashboard's port in all of this worker's browser tests, since Chromium caches compiled scripts by address.

    It is above those of `free_ports`. Holding the UDP port of the same number keeps other workers from choosing it.
    """
    with socket.socket(type=socket.SOCK_DGRAM) as claim:
        for port in range(32_000, 32_768):
            with suppress(OSError), socket.create_server(("127.0.0.1", port)):
                claim.bind(("127.0.0.1", port))
                break
        yield port


@pytest.fixture(scope="package")
def blank_tab(browser, browser_port):
    """Stays open on the dashboard's address, so that each test's tab shares its process and the compiled scripts."""
    tab = browser.new_context(viewport={"width": 1400, "height": 1400}, reduced_motion="reduce").new_page()
    tab.route("**", lambda route: route.fulfill(body=""))
    tab.goto(f"http://127.0.0.1:{browser_port}")
    tab.unroute_all()
    return tab


@pytest.fixture
def page(browser, blank_tab, watch, monkeypatch):
    """A new tab that has opened a link, as has every context that the test makes without `storage_state=None`."""
    state, shared = watch.browser_state(), blank_tab.context
    for name in ("new_page", "new_context"):
        monkeypatch.setattr(browser, name, partial(getattr(browser, name), storage_state=state))
    shared.clear_cookies()  # `set_storage_state` would empty the cache too
    shared.add_cookies(state["cookies"])
    blank_tab.evaluate(REPLACE_LOCAL_STORAGE, state["origins"][0]["localStorage"])
    page = shared.new_page()
    page.set_default_timeout(PATIENCE_MS)
    yield page
    for opened in {*browser.contexts, *shared.pages} - {shared, blank_tab}:
        opened.close()
