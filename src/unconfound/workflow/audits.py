"""An audit's files."""

from pathlib import Path

import numpy as np
import pandas as pd

from unconfound.evaluation.assessment import Assessment
from unconfound.evaluation.description import COLUMNS
from unconfound.io import results
from unconfound.report.maps import Maps, every_row
from unconfound.report.page import render
from unconfound.system.threads import single_threaded_libraries
from unconfound.workflow.outputs import RunOptions


@single_threaded_libraries()
def write_audit(folder: Path, assessment: Assessment, options: RunOptions) -> Maps | None:
    """Returns the maps, so that any that the report has drawn need not be worked out again."""
    maps = None if assessment.sample is None else Maps(assessment.sample)
    results.write_json(folder / results.AUDIT, assessment.to_dict())
    if assessment.sample is not None and assessment.sample.readable.features:
        results.write_plain_table(folder / results.TRAITS, trait_table(assessment, assessment.sample.traits))
    if options.report:
        results.write_page(folder / results.REPORT, render(assessment, maps))
    if options.shareable:
        results.write_page(folder / results.SHAREABLE, render(assessment, maps, shareable=True))
    return maps


def trait_table(assessment: Assessment, traits: pd.DataFrame) -> pd.DataFrame:
    profiles = [assessment.findings.profiles[position] for position in traits["cluster"]]
    table = traits[COLUMNS].assign(cluster=[profile.cluster for profile in profiles])
    return table if assessment.origin.model is None else table.assign(name=[profile.name for profile in profiles])


@single_threaded_libraries()
def write_map(folder: Path, maps: Maps, ids: pd.Series, embedding: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Write and return the places of the rows that have features, on the same map as the report's."""
    sample = maps.sample
    drawn = sample.rows[maps.rows]
    if sample.population is not None:
        drawn = np.searchsorted(sample.population, drawn)
    coordinates = every_row(embedding, labels, drawn, maps.main)
    results.write_table(folder / results.MAP, ids, pd.DataFrame(coordinates, columns=["x", "y"]))
    return coordinates
