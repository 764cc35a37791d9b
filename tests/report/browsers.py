"""Chromium and Firefox behind the same few calls. Neither may use the network in the background."""

import contextlib
import shutil
import socket
import warnings

from playwright.sync_api import sync_playwright
from test_html_in_chromium import launch

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)  # it imports telnetlib, for Android's emulator
    from marionette_driver import Wait
    from marionette_driver.marionette import Marionette

_HEIGHT = 800
_FIREFOX_OFFLINE = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.trr.mode": 5,
    "services.settings.server": "data:,",
}


class Browser:
    def wait_for(self, expression):
        Wait(self, timeout=10, interval=0.05).until(lambda _: self.value(expression), message=expression)


class Chromium(Browser):
    def __init__(self, page):
        self._page = page
        self.go, self.reload, self.back = page.goto, page.reload, page.go_back
        self.click, self.type, self.value = page.click, page.fill, page.evaluate

    def resize(self, width):
        self._page.set_viewport_size({"width": width, "height": _HEIGHT})


class Firefox(Browser):
    """Playwright drives only its own patched Firefox, so this goes through Mozilla's Marionette client."""

    def __init__(self, session):
        self._session = session
        self.go, self.reload, self.back = session.navigate, session.refresh, session.go_back

    def click(self, selector):
        self._session.find_element("css selector", selector).click()

    def type(self, selector, text):
        field = self._session.find_element("css selector", selector)
        field.clear()
        field.send_keys(text)

    def value(self, expression):
        return self._session.execute_script(f"return {expression}")

    def resize(self, width):
        self._session.set_window_rect(width=width, height=_HEIGHT)


@contextlib.contextmanager
def chromium(folder):
    with sync_playwright() as playwright:
        yield Chromium(launch(playwright).new_page(offline=True))


@contextlib.contextmanager
def firefox(folder):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    session = Marionette(
        bin=shutil.which("firefox-esr"),
        port=port,
        headless=True,
        prefs=_FIREFOX_OFFLINE,
        workspace=str(folder),
        gecko_log=str(folder / "firefox.log"),
    )
    try:
        session.start_session()
        yield Firefox(session)
    finally:
        session.cleanup()
