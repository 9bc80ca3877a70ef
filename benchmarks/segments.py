"""Weights, blind rules, refits and exported rules on real tables: `python -m benchmarks.segments DATA [PART …]`."""

import argparse
import sqlite3
import tempfile
import warnings
from contextlib import chdir, closing, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import sqlglot
from sqlglot import exp

from unconfound import Auto, UnconfoundWarning, cli, load, metrics

SEEDS = (0, 1, 2)
ADULT = "age work fnlwgt education years marital job relationship race sex gain loss hours country income"


def adult(data: Path) -> pd.DataFrame:
    return pd.read_csv(data / "adult.data", names=ADULT.split(), skipinitialspace=True).drop(columns="income")


def bank(data: Path) -> pd.DataFrame:
    return pd.read_csv(data / "bank-additional-full.csv", sep=";").drop(columns="y")


def by_sql(query: str, table: pd.DataFrame) -> list[np.ndarray]:
    """The clusters from DuckDB, and from SQLite."""
    with closing(sqlite3.connect(":memory:")) as sqlite, duckdb.connect() as duck:
        table.to_sql("data", sqlite)
        duck.register("data", table)
        return [each["cluster"].to_numpy() for each in (duck.sql(query).df(), pd.read_sql(query, sqlite))]


def n_rules(query: str) -> int:
    return len(sqlglot.parse_one(query).find(exp.Subquery).find(exp.Case).args["ifs"]) + 1


def gap(labels: np.ndarray, groups: pd.Series, weights: pd.Series | None = None) -> float:
    weights = np.ones(len(labels)) if weights is None else weights.to_numpy()
    table = pd.crosstab(np.asarray(labels), groups.to_numpy(), weights, aggfunc="sum").fillna(0)
    return float((table.div(table.sum(axis=1), axis=0) - table.sum() / table.sum().sum()).abs().max().max())


def command(line: str, *paths: Path) -> None:
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()) as said:
        name, *flags = line.split()
        if cli.run([name, *map(str, paths), *flags]):
            raise SystemExit(said.getvalue())


def weights(data: Path) -> None:
    survey = pd.read_csv(data / "real/survey.csv")
    for flag in ("--weights", "--drop"):
        line = f"cluster --sensitive Race3 {flag} WTMEC2YR --max-gap 0.02 -k 5 --no-report --out out --overwrite"
        command(line, data / "real/survey.csv")
        found = gap(pd.read_csv("out/labels.csv")["cluster"], survey["Race3"], survey["WTMEC2YR"])
        print(f"survey, {flag} WTMEC2YR: a weighted gap of {found:.4f}")


def blind(data: Path) -> None:
    for seed in (*SEEDS, 3, 4):
        first = adult(data).sample(frac=0.5, random_state=seed)
        second = adult(data).drop(first.index)
        model = Auto(5, max_gap=0.02, blind=True, random_state=seed).fit(
            first.drop(columns="sex"), confounder=first["sex"]
        )
        labels = model.predict(second)
        print(
            f"adult, seed {seed}: a gap of {gap(labels, second['sex']):.3f} on the other half, and "
            f"{model.balance_.gap_before:.3f} without the rule; the smallest segment has "
            f"{np.bincount(labels).min() / len(labels):.1%}; {model.balance_.moved.mean():.1%} were moved"
        )


def like(data: Path) -> None:
    for seed in SEEDS:
        table = adult(data).sample(frac=1, random_state=seed)
        X, sex, third = table.drop(columns="sex"), table["sex"], len(table) // 3
        first = Auto(5, random_state=seed).fit(X[: 2 * third], confounder=sex[: 2 * third])
        for earlier in (first, None):
            labels = (
                Auto(5, random_state=seed + 10).fit(X[third:], confounder=sex[third:], like=earlier).labels_[:third]
            )
            kept, matched = (first.labels_[third:] == labels).mean(), metrics.accuracy(first.labels_[third:], labels)
            how = "afresh" if earlier is None else "with like"
            print(f"adult, seed {seed}, {how}: {kept:.1%} keep their number, and {matched:.1%} at the best matching")


def rules(data: Path) -> None:
    survey = pd.read_csv(data / "real/survey.csv").drop(columns=["WTMEC2YR", "SDMVPSU", "SDMVSTRA"])
    for name, table, flags in (
        ("bank", bank(data), "--sensitive marital -k 4"),
        ("adult", adult(data), "--sensitive sex -k 5"),
        ("adult", adult(data), "--sensitive sex -k 5 --max-gap 0.02 --blind"),
        ("adult", adult(data), "--sensitive sex -k 10"),
        ("survey", survey, "--sensitive Race3 -k 5"),
    ):
        table.to_csv("in.csv", index=False)
        command(f"cluster in.csv {flags} --no-report --out out --overwrite")
        command("export out in.csv --sql rules.sql --overwrite")
        query, labels = Path("rules.sql").read_text(), pd.read_csv("out/labels.csv")["cluster"]
        found = [(each == labels).mean() for each in by_sql(query, table)]
        print(f"{name} {flags}: {n_rules(query)} rules; DuckDB {found[0]:.1%}, SQLite {found[1]:.1%}")


def balanced_rules(data: Path) -> None:
    """Rules that are exported from the table without its groups cannot aim at the bound, and are the control."""
    for name, table, attribute, k, forbidden in (
        ("adult", adult(data), "sex", 5, "country"),
        ("bank", bank(data), "marital", 4, "age"),
    ):
        for seed in (*SEEDS, 3, 4, 5):
            first = table.sample(16_000, random_state=seed)
            others = table.drop(first.index)
            first.to_csv("in.csv", index=False)
            first.drop(columns=attribute).to_csv("no_groups.csv", index=False)
            fit = f"--sensitive {attribute} -k {k} --max-gap 0.02 --blind --seed {seed}"
            command(f"cluster in.csv {fit} --no-report --out out --overwrite")
            labels = load("out").predict(others)
            print(f"{name}, seed {seed}, the model: {balance(labels, others[attribute])}")
            for how, file in (("the SQL", "in.csv"), ("the control", "no_groups.csv")):
                command(f"export out {file} --forbid {forbidden} --sql rules.sql --overwrite")
                query = Path("rules.sql").read_text()
                found, in_sqlite = by_sql(query, others)
                np.testing.assert_array_equal(found, in_sqlite)
                agreement = f"{n_rules(query)} rules agree on {(found == labels).mean():.1%}"
                print(f"{name}, seed {seed}, {how}: {balance(found, others[attribute])}; {agreement}", flush=True)


def balance(labels: np.ndarray, groups: pd.Series) -> str:
    shares = pd.Series(labels).value_counts(normalize=True)
    return f"a gap of {gap(labels, groups):.3f} on the other rows; the least of {len(shares)} has {shares.min():.1%}"


PARTS = {part.__name__: part for part in (weights, blind, like, rules, balanced_rules)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.segments", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    options = parser.parse_args()
    warnings.simplefilter("ignore", UnconfoundWarning)
    data = options.data.resolve()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in options.parts:
            PARTS[name](data)


if __name__ == "__main__":
    main()
