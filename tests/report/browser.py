"""Headless Chromium, with no network."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

BROWSER, DRIVER = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
needs_browser = pytest.mark.skipif(not (BROWSER and DRIVER), reason="needs chromium and chromedriver on the PATH")

COLOURS = """return [...document.querySelectorAll(arguments[0])].map(
    each => getComputedStyle(each)[each.matches('path') ? 'fill' : 'backgroundColor'])"""
_ONLY_LOOPBACK = "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
_IS_DRAWN = "return document.readyState == 'complete' && !document.querySelector('.plot:not(:has(.main-svg))')"


class Browser(webdriver.Chrome):
    def get(self, url):
        """On a busy machine, the driver may come back before the page's scripts have drawn."""
        super().get(url)
        WebDriverWait(self, 60, 0.05).until(lambda browser: browser.execute_script(_IS_DRAWN))


def start():
    options = webdriver.ChromeOptions()
    options.binary_location = BROWSER
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    for flag in [*flags.split(), "disable-sync", "disable-dev-shm-usage", _ONLY_LOOPBACK]:
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    browser = Browser(options, webdriver.ChromeService(DRIVER))
    browser.set_network_conditions(offline=True, latency=0, throughput=0)
    return browser


def one(page, selector):
    return page.find_element("css selector", selector)


def every(page, selector):
    return page.find_elements("css selector", selector)


def texts(page, selector):
    return page.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent)", selector
    )


def resize(browser, width, height=900):
    size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
