"""Columns that name rows, people or files, or record how they were taken, and so measure nothing."""

import re

import numpy as np
import pandas as pd

_MAJORITY = 0.5
_NEARLY_ALL = 0.9
_FEWEST_ROWS = 13  # in fewer, distinct values are no sign of anything
_PEOPLE = "customer|client|user|patient|person|member|employee|student|respondent|participant|passenger|contact"
_THINGS = "sample|subject|record|row|case|order|account|invoice|serial|ticket|transaction"
_ID = re.compile(rf"(.* )?(id|uid|uuid|guid)|id .*|({_PEOPLE}|{_THINGS})id")
_REFERENCE = re.compile(rf"({_PEOPLE}|{_THINGS}) ?(no|nr|num|number|key|code)|(.* )?(tele)?phone( no| number)?")
_CODE = re.compile(r"(.* )?(?<!of )(code|zip|zipcode|postcode)")
# As CellProfiler and the tools after it head an object's plate, number and place in the picture.
_BOOKKEEPING = re.compile(
    r"metadata .+|(.* )?(image|object|table) number|(.* )?(location|area shape) (center|bounding box)( .*)? [xyz]"
)
_CLOCK = re.compile(r"time ?(stamp)?")
_PERSON = re.compile(
    rf"(.* )?((first|last|middle|given|family|maiden|full|sur|fore|nick) ?names?|[fl]name)|({_PEOPLE}) ?name"
    r"|vorname|nachname|prénom|prenom|apellidos?"
)
_FILE_HEADING = re.compile(r"(.* )?(file ?(name|path)|path ?name)s?( .*)?")
_FILE_NAME = (
    r"(?i).+\.(nd2|czi|lif|lsm|svs|ims|dcm|nii|fcs|bam|cram|fastq|fq|fasta|vcf|cel|mzml|raw|edf|wav|mp3|flac|mp4|avi"
    r"|mov|csv|tsv|txt|json|xml|xlsx?|docx?|pdf|html?|h5|h5ad|hdf5|mat|np[yz]|parquet|zarr|dat|log|gz|zip)"
)


def has_id_heading(column: pd.Series) -> bool:
    return _ID.fullmatch(_heading(column)) is not None


def is_row_number(numbers: pd.Series) -> bool:
    """Whole numbers under a heading such as "id", or a count of the rows from 0 or 1. Some may be blank."""
    values = numbers.to_numpy(float, na_value=np.nan)
    rows = np.flatnonzero(np.isfinite(values))
    if len(rows) < _FEWEST_ROWS:
        return False
    known = values[rows]
    if has_id_heading(numbers) or _REFERENCE.fullmatch(_heading(numbers)):
        return len(np.unique(known)) >= _FEWEST_ROWS and bool((known % 1 == 0).all())
    start = known[0] - rows[0]
    return start in (0, 1) and bool((known - rows == start).all())


def has_bookkeeping_heading(column: pd.Series) -> bool:
    return _BOOKKEEPING.fullmatch(_heading(column)) is not None


def is_clock(numbers: pd.Series) -> bool:
    """Whether a column called "Time" runs on from row to row, as an instrument's does. A duration does not."""
    if not _CLOCK.fullmatch(_heading(numbers)) or numbers.nunique() < _FEWEST_ROWS:
        return False
    return bool((np.diff(numbers.dropna().to_numpy(float)) >= 0).mean() > _NEARLY_ALL)


def are_codes(numbers: pd.Series) -> bool:
    """Whether whole numbers stand for names, as under "store_id" or "zip", so that their order means nothing."""
    is_named_so = has_id_heading(numbers) or _CODE.fullmatch(_heading(numbers)) is not None
    return is_named_so and bool((numbers.dropna().astype(float) % 1 == 0).all())


def names_people(text: pd.Series) -> bool:
    """A bare "name" may be a product's or a species', which repeats or is not in capitals as a person's is."""
    heading = _heading(text)
    if heading == "name":
        return bool(
            text.nunique() > max(_FEWEST_ROWS, _NEARLY_ALL * len(text)) and text.str.istitle().mean() > _MAJORITY
        )
    return _PERSON.fullmatch(heading) is not None


def names_files(text: pd.Series) -> bool:
    return _FILE_HEADING.fullmatch(_heading(text)) is not None or text.str.fullmatch(_FILE_NAME).mean() > _NEARLY_ALL


def _heading(column: pd.Series) -> str:
    """In lower-case words, however they were joined: customerID and Customer_Id are "customer id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(column.name))
    return " ".join(re.findall(r"[^\W_]+", spaced)).lower()
