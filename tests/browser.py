"""A page in headless Chromium that records its errors and requests."""

import os
import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import Page, sync_playwright


@dataclass
class BrowserSession:
    """A page, with the errors and requests that it has produced."""

    page: Page
    errors: list[str] = field(default_factory=list)
    """Errors on the console, uncaught exceptions, and dialogs that a script opened."""
    requests: list[str] = field(default_factory=list)

    def list_requested_hosts(self):
        """Return the hosts of all requests. File and data URLs have no host."""
        return {urlsplit(url).hostname for url in self.requests} - {None}


@contextmanager
def open_browser(width=1280, height=720):
    """Yield a `BrowserSession` on a blank page, or skip the test if there is no Chromium."""
    if not (executable := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=executable,
            chromium_sandbox=os.geteuid() != 0,  # Chromium cannot start its sandbox as root.
            # Enable software WebGL. Requests to other hosts are recorded, but fail to resolve.
            args=[
                "--enable-unsafe-swiftshader",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            ],
        )
        page = browser.new_page(viewport={"width": width, "height": height})
        session = BrowserSession(page)
        page.on(
            "console",
            lambda message: message.type == "error" and session.errors.append(message.text),
        )
        page.on("pageerror", lambda error: session.errors.append(str(error)))
        page.on("dialog", lambda dialog: (session.errors.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: session.requests.append(request.url))
        page.on("websocket", lambda socket: session.requests.append(socket.url))
        try:
            yield session
        finally:
            browser.close()
