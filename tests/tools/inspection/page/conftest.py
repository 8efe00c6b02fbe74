import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gradloom.tools.inspection.page import write_page
from gradloom.tools.inspection.subject import load

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def markup():
    return "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="session")
def dump(tmp_path_factory, markup):
    """Of a profiled run on two ranks."""
    folder = tmp_path_factory.mktemp("dump")
    options = ["-n", "2", "--profile", "--dump-ir", folder, Path(__file__).with_name("train.py")]
    command = [sys.executable, "-m", "gradloom.tools.main", "run", *options, markup]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="session")
def dump_page(dump):
    write_page(load(dump), dump / "page.html")
    return dump / "page.html"


@pytest.fixture(scope="module")
def browser():
    names = [os.environ.get("CHROMIUM"), "chromium", "chromium-browser", "google-chrome"]
    path = next(filter(None, map(shutil.which, filter(None, names))), None)
    if not path:
        give_up = pytest.fail if os.environ.get("REQUIRE_CHROMIUM") else pytest.skip
        give_up("there is no Chromium on PATH, and CHROMIUM names none")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Opens a page. Any message in its console, dialog or request fails the test."""
    page, faults = browser.new_page(viewport={"width": 1500, "height": 1000}, offline=True), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, faults.append)
    page.on("request", lambda x: x.is_navigation_request() or faults.append(x))

    def visit(path):
        page.goto(path.as_uri())
        page.get_by_role("tab").first.wait_for()
        return page

    yield visit
    page.close()
    assert not faults
