"""The time from an answer's key to the redrawn page, in Chromium: `python -m benchmarks.review_page`."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from selenium.webdriver.support.wait import WebDriverWait

from benchmarks.processes import COMMAND
from tests.report import browser as chromium
from tests.review_page.page import Page, serving

_CLASSES, _BATCHES, _COLUMNS = 10, 4, 50
_CHECKS, _ANSWERS = 40, 10 * _CLASSES
# The page is busy from the key until all is drawn. A task after the next frame runs once that is painted.
_STOPWATCH = """
window.seconds = [];
let pressed;
addEventListener("keydown", (event) => { pressed = event.timeStamp; }, true);
const page = document.getElementById("review");
const stop = (start) => requestAnimationFrame(() => setTimeout(() => seconds.push((performance.now() - start) / 1000)));
new MutationObserver(() => page.ariaBusy === "false" && stop(pressed)).observe(page, {attributeFilter: ["aria-busy"]});
"""


def _processor_seconds() -> float:
    """Sum the time that the server, the browser and its driver have worked, which other programs do not lengthen."""
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def measure(n_rows: int, folder: Path) -> None:
    rng = np.random.default_rng(0)
    kind, batch = rng.integers(_CLASSES, size=n_rows), rng.integers(_BATCHES, size=n_rows)
    classes, batches, noise = (rng.normal(size=(count, _COLUMNS)) for count in (_CLASSES, _BATCHES, n_rows))
    table = pd.DataFrame(0.6 * classes[kind] + batches[batch] + noise).add_prefix("x")
    table.assign(id=range(n_rows), batch=batch).to_parquet(folder / "in.parquet")
    fit = "cluster in.parquet --id id --confounder batch --effort quick --no-report --out result"
    subprocess.run([*COMMAND, *fit.split()], cwd=folder, check=True, capture_output=True)

    start = time.perf_counter()
    with serving(folder, "result", "in.parquet") as (_, address), chromium.start() as browser:
        page = Page(browser, address)
        print(f"{n_rows:,} rows: the first question comes after {time.perf_counter() - start:.1f} s", flush=True)
        page.click("#check")  # first, since each answer takes longer once there are checks to score
        for _ in range(_CHECKS):
            page.answer(f"class {kind[int(page.asked)]}")
        page.click("#teach")
        browser.execute_script(_STOPWATCH)
        before = _processor_seconds()
        for _ in range(_ANSWERS):
            page.answer(f"class {kind[int(page.asked)]}")
        if not page.text("#progress").startswith(f"{_ANSWERS} answers"):
            raise RuntimeError(f"Some answers were not taken: {page.text('#problem')}")
        WebDriverWait(browser, 60).until(lambda _: browser.execute_script("return seconds.length") == _ANSWERS)
        seconds = browser.execute_script("return seconds")
        work = (_processor_seconds() - before) / _ANSWERS
    median, ninth_tenth, longest = np.quantile(seconds, [0.5, 0.9, 1])
    print(f"{len(seconds)} answers: median {median:.2f} s, nine in ten within {ninth_tenth:.2f}, longest {longest:.2f}")
    print(f"Processor time for an answer, in the server and the browser together: {work:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.review_page", description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    with tempfile.TemporaryDirectory() as name:
        measure(parser.parse_args().rows, Path(name))
