import shutil

import pytest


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
