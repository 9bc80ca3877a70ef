"""`scan`: which columns of a caller's metadata the features follow."""

from typing import Any

import pandas as pd

from unconfound.data import annotated
from unconfound.data.confounder import as_table
from unconfound.data.dataset import require_same_index
from unconfound.data.matrices import some_rows
from unconfound.data.rows import Rows
from unconfound.encoding.inputs import Inputs
from unconfound.encoding.joint_pca import JointPCA
from unconfound.encoding.views import Encoding
from unconfound.errors import InputError, listing
from unconfound.evaluation.screening import ranked, readings_of
from unconfound.findings import notice, shown_once
from unconfound.model.intake import as_dataset, random_source, read_rows

_SAMPLE = 5_000  # rows; an effect that these do not show moves no cluster


@shown_once()
def scan(
    X: Any, metadata: Any = None, *, scale: str = "auto", inputs: Inputs | None = None, random_state: Any = 0
) -> pd.DataFrame:
    """Rank the columns of the metadata by how much the structure of `X` follows each. Ids are passed over.

    Each line has the `column`, the share of the leading components' variance that it has `explained` beyond chance,
    its `p` from shuffling the rows, its `kind` and number of `values`, the columns that it is `nested_in`, and those
    that it is otherwise `tied_to`.

    Parameters
    ----------
    X : the features, as for `fit`
    metadata : a table with a line for each row of `X`. For an AnnData it defaults to `obs`, whose columns it may name.
    scale, inputs, random_state : as for the estimators
    """
    rng = random_source(random_state)
    if metadata is None and not annotated.is_annotated(X):
        raise InputError("Give the metadata: a table with a line for each row, and a column for each suspect.")
    metadata = annotated.all_obs(X) if metadata is None else annotated.by_name(X, metadata)
    dataset, table = as_dataset(X), as_table(metadata)
    if len(table) != dataset.shape[0]:
        raise InputError(f"X has shape {dataset.shape}, and the metadata {table.shape}. Give a line for each row.")
    require_same_index({"the metadata": metadata, **dataset.views_in_words})

    rows = some_rows(len(table), _SAMPLE, rng)
    readings = {name: readings_of(column) for name, column in table.items()}
    if not any(readings.values()):
        raise InputError("The metadata holds only ids and constants. Give columns such as the batch, site or date.")
    if passed_over := [name for name, own in readings.items() if not own]:
        notice(f"Passed over {listing(passed_over)}, whose values are all alike or hardly repeat, as ids do.")
    dataset = dataset[rows]
    settings = {"scale": scale, "inputs": inputs, "continuous": None, "categorical": None}
    choices, covariates = read_rows(Rows.of(dataset), settings)
    _, views = Encoding.fit(dataset, covariates.confounder, choices)
    return ranked(JointPCA.fit(views, rng)(views), [each[rows] for own in readings.values() for each in own], rng)
