"""FCS files of flow and mass cytometers: events by markers, compensated as each file says."""

import struct
from pathlib import Path

import flowio
import numpy as np
import pandas as pd
from flowio.exceptions import FlowIOException, FlowIOWarning

from unconfound.data.dataset import distinct_names
from unconfound.data.feature_names import FROM_A_CYTOMETER, measure_markers
from unconfound.errors import InputError
from unconfound.findings import notice
from unconfound.io.table import ReadOptions, Roles, Table
from unconfound.system.library_warnings import ignoring

ENDINGS = (".fcs", ".lmd")
_SPILLOVER_KEYWORDS = ("spillover", "spill")


def read(path: Path, reading: ReadOptions, roles: Roles) -> Table:
    """Channels go by their markers' names ($PnS). Where most have one, a channel without is unstained."""
    try:
        with path.open("rb") as file, ignoring(category=FlowIOWarning):
            content = flowio.FlowData(file, ignore_offset_error=True)  # many instruments end the data one byte late
        events = pd.DataFrame(content.as_array(), columns=distinct_names(content.pnn_labels))
    except (FlowIOException, ValueError, LookupError, EOFError, struct.error) as error:
        raise InputError(f"{path} cannot be read as an FCS file ({error}). Export it again, or as CSV.") from error
    if events.empty:
        raise InputError(f"{path} holds no events.")
    if spillover := next(filter(None, map(content.text.get, _SPILLOVER_KEYWORDS)), None):
        events = _compensated(events, spillover, path)

    stains = np.array([label.strip() for label in content.pns_labels], object)
    is_marker = measure_markers(list(events))
    is_stained = is_marker & (stains != "")
    if 2 * is_stained.sum() >= is_marker.sum():
        is_marker = is_stained
    events.columns = distinct_names(np.where(is_stained, stains, events.columns))
    is_marker = is_marker & measure_markers(list(events))  # a viability dye is known only by its stain
    events.attrs[FROM_A_CYTOMETER] = True
    return Table(events, annotations=list(events.columns[~is_marker]))


def _compensated(events: pd.DataFrame, spillover: str, path: Path) -> pd.DataFrame:
    """The keyword holds a count, that many channels by name or number, and how much each spills into each."""
    count, *fields = (field.strip() for field in spillover.split(","))
    by_number = {str(number): name for number, name in enumerate(events, start=1)}
    try:
        size = int(count)
        channels = [name if name in events else by_number.get(name) for name in fields[:size]]
        unmixing = np.linalg.inv(np.array(fields[size:], float).reshape(size, size))
    except ValueError as error:
        raise InputError(f"The spillover matrix of {path} is damaged ({error}). Export it compensated.") from error
    if not channels or None in channels:  # an export renames the channels that it has compensated
        notice(f"The spillover matrix of {path} is of other channels, so its values are taken as compensated.")
        return events
    notice("Compensated the channels by the file's spillover matrix.")
    events[channels] = events[channels].to_numpy() @ unmixing
    return events
