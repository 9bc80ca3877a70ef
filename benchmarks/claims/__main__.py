"""Test a claim of the papers: `python -m benchmarks.claims DATA scab-beats-all`. With no name, test them all."""

import argparse
import warnings
from pathlib import Path

from benchmarks.claims import fair_mvc, scab
from benchmarks.claims.bench import Bench
from unconfound import UnconfoundWarning

CLAIMS = {claim.__name__.replace("_", "-"): claim for claim in (*scab.CLAIMS, *fair_mvc.CLAIMS)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.claims", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("claims", nargs="*", help=", ".join(CLAIMS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--out", type=Path, default=Path("benchmarks/results/claims"), help="runs there are reused")
    options = parser.parse_args()
    if unknown := set(options.claims) - set(CLAIMS):
        parser.error(f"no claim is called {unknown.pop()}; choose from {', '.join(CLAIMS)}")
    warnings.simplefilter("ignore", UnconfoundWarning)
    bench = Bench(options.data, options.out, options.seeds)
    for name in options.claims or CLAIMS:
        table = CLAIMS[name](bench)
        table.to_csv(options.out / f"{name}.csv")
        print(f"\n{name}: {CLAIMS[name].__doc__}\n{table.round(3).to_string()}", flush=True)
