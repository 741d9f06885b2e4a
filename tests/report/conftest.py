import shutil

import pytest

from tests.report.tabs import ChromiumTab, FirefoxTab


@pytest.fixture(scope="package")
def browser():
    """Chromium, in which no name resolves, so that only this machine's loopback can be reached."""
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with api.sync_playwright() as playwright:
        flags = [
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--no-proxy-server",
            "--disable-gpu",
        ]
        yield (launched := playwright.chromium.launch(executable_path=chromium, args=flags))
        launched.close()


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def tab(request):
    made = ChromiumTab(request.getfixturevalue("browser")) if request.param == "chromium" else FirefoxTab()
    yield made
    made.close()
