"""What a run prints."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.support import planted
from unconfound import audit

KMEANS = "--method kmeans --no-report --out out"


def test_a_run_with_many_clusters_fits_one_screen(run):
    data = planted(600, 16, width=16, effect=2)
    data.frame.assign(batch=data.batch).to_csv("in.csv", index=False)
    outcome = run("cluster in.csv --confounder batch -k 16 --no-report --out out")
    assert len((outcome.out + outcome.err).splitlines()) <= 25
    assert "… and 8 more clusters" in outcome.out
    assert json.loads(Path("out/audit.json").read_text())["verdict"] in outcome.out


def test_help_opens_with_the_few_flags_that_most_need(run):
    _, _, main, *others = run("cluster --help").out.split("╭")
    flags = [re.findall(r"^│ (--[\w-]+)", group, re.MULTILINE) for group in (main, *others)]
    assert set(flags[0]) == {"--out", "--clusters", "--confounder", "--sensitive", "--id", "--dry-run"}
    assert max(map(len, flags)) <= 12


@pytest.mark.parametrize("control", ["\x1b[2J", "\u202e", "\nWarning: none"])
def test_no_label_or_column_can_command_the_terminal(run, table, control):
    odd = table.assign(label=table.batch + control).rename(columns={"a_level": f"a{control}"})
    odd.drop(columns="kind").to_csv("in.csv", index=False)
    for line in ("audit in.csv --labels label --no-report --out out", "cluster in.csv --drop label --dry-run"):
        outcome = run(f"{line} --id name --confounder batch")
        assert control not in outcome.out + outcome.err
    told = str(audit(odd.label, odd.batch))
    assert "cluster b0" in told
    assert "\x1b" not in told
    assert "\u202e" not in told


def test_a_dry_run_shows_its_table_before_its_question(run, table):
    table.assign(age=np.where(table.index % 9, 20 + table.index % 50, -9)).to_csv("in.csv", index=False)
    outcome = run("cluster in.csv --id name --confounder batch --dry-run", expect=2)
    assert re.search(r"\nage +number +waits for the answer", outcome.out)
    assert "'-9' stand for 'missing'" in outcome.err


def test_chance_is_judged_by_the_samples_that_a_flag_names(run, table):
    donor = np.arange(240) % 4
    table.assign(donor=donor, disease=np.where(donor < 2, "ill", "well"), label=donor // 2).to_csv(
        "in.csv", index=False
    )
    line = "audit in.csv --id name --labels label --confounder disease --no-report --overwrite --out out"
    assert "the clusters follow 'disease'" in run(line).out
    by_samples = run(f"{line} --sample donor").out
    assert "too few rows or samples to judge 'disease'" in by_samples
    assert "by 4 samples" in by_samples
    assert (
        "by 4 samples"
        in run(f"cluster in.csv --id name --confounder disease --sample donor -k 3 {KMEANS} --overwrite").out
    )
