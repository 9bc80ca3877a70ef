"""The command in a process of its own, and its page as a person uses it."""

import subprocess
import sys
from contextlib import contextmanager

from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from tests.report.browser import one, texts


@contextmanager
def serving(folder, *arguments):
    """Yield the process of `unconfound review`, and its address. It is killed at the end."""
    command = [sys.executable, "-m", "unconfound", "review", *arguments, "--no-browser"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().removeprefix("Review at ").strip()
        finally:
            process.kill()


class Page:
    """Each action returns when the page has been drawn again."""

    def __init__(self, browser, address):
        self.browser = browser
        browser.delete_network_conditions()  # loopback is still the only host that it can reach
        browser.get(address)
        self.wait()

    def wait(self):
        WebDriverWait(self.browser, 300, 0.02).until(lambda browser: texts(browser, "#review[aria-busy=false]"))

    def text(self, selector):
        return "".join(texts(self.browser, selector))

    @property
    def asked(self):
        """The id of the row in question."""
        return self.text("#question small").rpartition("row ")[2]

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()
        self.wait()

    def click(self, selector):
        one(self.browser, selector).click()
        self.wait()

    def answer(self, name):
        """By its key if it has one, and else by typing it."""
        keys = dict(zip(texts(self.browser, "#choices span"), texts(self.browser, "#choices kbd"), strict=False))
        self.press(keys.get(name, name + Keys.ENTER))
