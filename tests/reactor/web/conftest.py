import pytest

from tests.support.browser import CHROMIUM, HostSite, chromium

TIMEOUT_MS = 30_000


# While it is open, Playwright holds the thread's event loop, which async tests of other modules need.
@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("Chromium is not on PATH")
    pytest.importorskip("playwright.sync_api").expect.set_options(timeout=TIMEOUT_MS)
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """The test fails if a script throws, or if one of the daemon's pages breaks its own policy."""
    context = browser.new_context(viewport={"width": 1280, "height": 800}, locale="en-GB", timezone_id="UTC")
    context.set_default_timeout(TIMEOUT_MS)
    errors = []
    context.on("weberror", lambda found: errors.append(found.error.stack))
    context.on("console", lambda line: "-src" in line.text and errors.append(line.text))
    yield context.new_page()
    context.close()
    assert not errors


@pytest.fixture
def site():
    with HostSite() as serving:
        yield serving
