"""Test the papers' claims, and write the tables of docs/claims.md: `python -m benchmarks.claims DATA`."""

import argparse
import re
import warnings
from pathlib import Path

from benchmarks.claims import fair_mvc, scab, schedule
from benchmarks.claims.bench import Bench
from benchmarks.claims.tables import Detail
from unconfound import UnconfoundWarning

CLAIMS = {claim.__name__.replace("_", "-"): claim for claim in (*schedule.CLAIMS, *scab.CLAIMS, *fair_mvc.CLAIMS)}
PICTURES = {"whole-schedule": (schedule.draw, "epochs.png"), "maps-and-centroids": (scab.draw, "claims.png")}


def with_tables(page: str, name: str, tables: list[str]) -> str:
    """The page with new tables between a claim's two marks."""
    start, end = f"<!-- tables: {name} -->", "<!-- end -->"
    block = "\n\n".join([start, *tables, end])
    page, found = re.subn(f"{start}.*?{end}", lambda _: block, page, flags=re.DOTALL)
    if found != 1:
        raise ValueError(f"The page needs the marks {start} and {end}, once.")
    return page


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.claims", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("claims", nargs="*", help=f"{', '.join(CLAIMS)}; all if none is named")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--thorough", action="store_true", help="longer schedules and more convolutions; for a GPU")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once; for a GPU")
    parser.add_argument("--cache", type=Path, default=Path("benchmarks/results/claims"), help="runs are kept there")
    parser.add_argument("--page", type=Path, help="write the tables into this page, and the pictures beside it")
    options = parser.parse_args()
    if unknown := set(options.claims) - set(CLAIMS):
        parser.error(f"no claim is called {unknown.pop()}; choose from {', '.join(CLAIMS)}")
    warnings.simplefilter("ignore", UnconfoundWarning)
    bench = Bench(options.data, options.cache, options.seeds, options.jobs, is_thorough=options.thorough)
    for name in options.claims or CLAIMS:
        tables = CLAIMS[name](bench)
        print(f"{name}: {CLAIMS[name].__doc__}", *tables, sep="\n\n", end="\n\n", flush=True)
        if options.page and (shown := [table for table in tables if not isinstance(table, Detail)]):
            page = options.page.read_text(encoding="utf-8")
            options.page.write_text(with_tables(page, name, shown), encoding="utf-8")
        if name in PICTURES:
            draw, file = PICTURES[name]
            draw(bench, (options.page.parent if options.page else bench.cache) / file)
