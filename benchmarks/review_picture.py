"""Draw docs/review.png, a review of the demo's made-up cells: `python -m benchmarks.review_picture`."""

import io
import subprocess
import tempfile
from pathlib import Path

from PIL import Image

from benchmarks.processes import COMMAND
from tests.report import browser as chromium
from tests.review_page.page import Page, serving
from unconfound.cli.demo import cells

_PICTURE = Path(__file__).parents[1] / "docs" / "review.png"
_SIZE = 1040, 720
_ANSWERS, _CHECKS = 12, 40


def draw(folder: Path) -> None:
    table = cells()
    table.to_csv(folder / "cells.csv", index=False)
    kinds = table.set_index("cell")["kind"]
    fit = "cluster cells.csv --id cell --drop kind --confounder batch --effort quick --no-report --out result"
    subprocess.run([*COMMAND, *fit.split()], cwd=folder, check=True, capture_output=True)
    with serving(folder, "result", "cells.csv") as (_, address), chromium.start() as browser:
        chromium.resize(browser, *_SIZE)
        browser.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
        page = Page(browser, address)
        for count, next_mode in ((_ANSWERS, "#check"), (_CHECKS, "#teach")):
            for _ in range(count):
                page.answer(kinds[page.asked])
            page.click(next_mode)
        picture = Image.open(io.BytesIO(browser.get_screenshot_as_png()))
    picture.convert("RGB").quantize(method=Image.Quantize.FASTOCTREE).save(_PICTURE, optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        draw(Path(name))
