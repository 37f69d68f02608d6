"""A real Chromium, and the built site served on loopback."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).resolve().parents[2]
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE = 60_000  # milliseconds; only a failing test waits this long
expect.set_options(timeout=PATIENCE)


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@pytest.fixture(scope="session")
def site():
    folder = ROOT / "_docs"
    assert (folder / "index.html").exists(), "build the site first, with `make docs`"
    return folder


@pytest.fixture(scope="session")
def site_url(site, tmp_path_factory):
    """The site under a path prefix, as GitHub Pages serves it, so that a link from the root breaks."""
    root = tmp_path_factory.mktemp("www")
    (root / "project").symlink_to(site)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/project/"
        server.shutdown()


@pytest.fixture(scope="session")
def browser():
    program = next(filter(None, map(shutil.which, ["google-chrome", "chromium", "chromium-browser"])), None)
    assert program, "the browser tests need chromium or google-chrome on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def tab(browser):
    page = browser.new_page(viewport={"width": 1440, "height": 1000})
    page.set_default_timeout(PATIENCE)
    yield page
    page.close()


@pytest.fixture
def visit(tab, site_url):
    """Opens a page of the site. Any console error, failed request or outside request fails the test."""
    faults = []

    def refuse(route):
        faults.append(f"outside request: {route.request.url}")
        route.abort()

    tab.route(lambda url: not url.startswith(site_url), refuse)
    tab.on("pageerror", lambda error: faults.append(str(error)))
    tab.on("console", lambda m: m.type == "error" and faults.append(f"{m.text} ({m.location['url']})"))

    def open_page(path):
        tab.goto(site_url + path)
        return tab

    yield open_page
    assert not faults
