import shutil
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.api.listener import Listener
from tests.servers import require

PATIENCE = 60_000  # milliseconds
# Chromium looks up outside hosts of its own accord, even with background networking switched off.
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium-headless-shell") or shutil.which("chromium")  # the first is much lighter
    require(bool(program), "chromium is not on PATH; on Debian, `apt install chromium-headless-shell`")
    expect.set_options(timeout=PATIENCE)
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=program, args=[LOOPBACK_ONLY])) as chromium,
    ):
        yield chromium


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    """One daemon for a file's tests, each of which gives its plans names of their own."""
    with closing(Listener(tmp_path_factory.mktemp("site"))) as listener:
        yield listener.open_for_business()


@pytest.fixture
def open_page(browser):
    """Opens a browser for an address. A script's error, a breach of the policy or a foreign request fails the test."""
    faults = []

    def open_page(url, token=None, others=(), **options):
        context = contexts.enter_context(closing(browser.new_context(base_url=url, **options)))
        context.set_default_timeout(PATIENCE)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith((url, *others)) or faults.append(request.url))
        if token:
            page.request.post("/signin", form={"token": token}, max_redirects=0)
        return page

    with ExitStack() as contexts:
        yield open_page
    assert not faults


@pytest.fixture
def stranger(open_page, site):
    """A page that has not signed in."""
    return open_page(site.url)


@pytest.fixture
def page(open_page, site):
    """Signed in as an operator."""
    return open_page(site.url, site.tokens["operator"])


@pytest.fixture
def admin(open_page, site):
    return open_page(site.url, site.tokens["admin"])
