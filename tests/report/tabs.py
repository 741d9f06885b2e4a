"""A tab of Chromium or of Firefox, with no network, behind the same few methods.

Playwright cannot drive the Firefox that Debian ships, so that one is driven by Selenium.
"""

import json
import shutil
import time

import pytest


class Tab:
    problems = ()

    def open(self, path, width=1280):
        self._size(width)
        self._go(path.as_uri())
        self.wait_until("document.querySelector('h1').textContent")
        self.run("addEventListener('error', ({message}) => { (window.errors ??= []).push(message); })")
        return self

    def wait_until(self, condition):
        deadline = time.monotonic() + 30
        while not self.run(condition):
            assert time.monotonic() < deadline, condition
            time.sleep(0.02)

    def resize(self, width):
        self.run("addEventListener('resize', () => { window.resizedTo = innerWidth; })")
        self._size(width)
        self.wait_until(f"window.resizedTo === {width}")

    def each(self, selector, expression):
        """`expression` for `each` element that `selector` finds."""
        return self.run(f"[...document.querySelectorAll({json.dumps(selector)})].map((each) => {expression})")

    def texts(self, selector):
        return self.each(selector, "each.textContent")

    def text(self, selector):
        (found,) = self.texts(selector)
        return found

    def focused(self):
        return self.run("document.activeElement.ariaLabel ?? document.activeElement.textContent")

    def _first(self, selector, start):
        begins = f"(each.ariaLabel ?? each.textContent).startsWith({json.dumps(start)})"
        return f"[...document.querySelectorAll({json.dumps(selector)})].find((each) => {begins})"

    def focus(self, selector, start=""):
        self.run(f"{self._first(selector, start)}.focus()")

    def hover(self, selector, start="", across=0.5):
        """Point at the first element whose label or text begins with `start`."""
        place = self.run(f"""((found) => {{
            found.scrollIntoView({{block: 'center'}});
            const {{left, top, width, height}} = found.getClientRects()[0];
            return [left + width * {across}, top + height / 2].map(Math.round);
        }})({self._first(selector, start)})""")
        self._move(*place)

    def click(self, selector, start=""):
        self.hover(selector, start)
        self._click()

    def type(self, selector, text):
        self.focus(selector)
        self.run("document.activeElement.select()")
        self.press(*text)

    def paste(self, selector, text):
        self.each(selector, f"(each.value = {json.dumps(text)}, each.dispatchEvent(new Event('input')))")


class ChromiumTab(Tab):
    def __init__(self, browser):
        self._page = page = browser.new_page(offline=True)
        self.problems = problems = []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda sent: sent.url.startswith(("file:", "data:")) or problems.append(sent.url))
        self.run, self.close, self._go, self._move = page.evaluate, page.close, page.goto, page.mouse.move

    def _size(self, width):
        self._page.set_viewport_size({"width": width, "height": 900})

    def _click(self):
        self._page.mouse.down()
        self._page.mouse.up()

    def press(self, *keys):
        for key in keys:
            self._page.keyboard.press(key)

    def press_with_shift(self, key):
        self.press(f"Shift+{key}")


class FirefoxTab(Tab):
    def __init__(self):
        webdriver = pytest.importorskip("selenium.webdriver")
        firefox, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
        if not (firefox and driver):
            pytest.skip("needs firefox and geckodriver")
        options = webdriver.FirefoxOptions()
        options.binary_location, options.enable_bidi = firefox, True
        options.add_argument("--headless")
        options.set_preference("network.dns.disabled", True)
        options.set_preference("network.proxy.type", 0)
        self._driver = webdriver.Firefox(options, webdriver.FirefoxService(driver))
        self._actions = lambda: webdriver.ActionChains(self._driver, duration=0)
        self._keys, self._go, self.close = webdriver.Keys, self._driver.get, self._driver.quit

    def run(self, expression):
        return self._driver.execute_script(f"return {expression}")

    def _size(self, width):
        context, viewport = self._driver.current_window_handle, {"width": width, "height": 900}
        self._driver.browsing_context.set_viewport(context=context, viewport=viewport)

    def _move(self, x, y):
        actions = self._actions()
        actions.w3c_actions.pointer_action.move_to_location(x, y)
        actions.perform()

    def _click(self):
        self._actions().click().perform()

    def press(self, *keys):
        named = (getattr(self._keys, key.upper().replace("ARROW", ""), key) for key in keys)
        self._actions().send_keys(*named).perform()

    def press_with_shift(self, key):
        shift = self._keys.SHIFT
        self._actions().key_down(shift).send_keys(getattr(self._keys, key.upper())).key_up(shift).perform()
