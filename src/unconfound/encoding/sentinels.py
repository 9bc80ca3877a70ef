"""Numbers that look like codes for "missing". Only the user can say that they are, so they are warned of."""

import re
import shlex
from collections.abc import Collection

import numpy as np

from unconfound.data.groups import group_name
from unconfound.errors import DataWarning, listing
from unconfound.findings import warn

_CODE = re.compile(r"[789]|-[1-9]|-?(9+[5-9]|(6{2,}|7{2,}|8{2,})|9{2,}\.9+|9{3,}\.\d+|\d{20,})|-32768|32767|65535")
_MOST_CODES = 4  # at one end of a column: refused, don't know, not asked, and one more
_FEWEST_CELLS = 2  # a single one is a wild cell, which has its own warning
_LONGEST_SCALE = 11  # answers from 0 to 10
_FEWEST_AT_A_SCALES_END = 5  # the tail of a count thins out, and then skips values by chance
_LEAST_SHARE_AT_A_SCALES_END = 0.03
_MOST_QUESTIONS = 500  # a wider table is of counts, among which some column always has such a hole
_SPIKE = 3  # times the cells of the commonest value near it
_NEAR = 5  # distinct values
_SMALLEST_LONG_CODE = 999  # 99 may be an age or a percentage
_COLUMNS_IN_A_FLAG = 8


def warn_of_codes(matrix: np.ndarray, columns: list[str], exempt: Collection[str]) -> None:
    """`matrix` holds the columns in their own units. The user has vouched for those that are `exempt`."""
    lows = np.fmin.reduce(matrix, axis=0)
    highs = np.fmax.reduce(matrix, axis=0)
    may_be_a_form = len(columns) <= _MOST_QUESTIONS
    found: dict[tuple[str, ...], list[str]] = {}
    for position, name in enumerate(columns):
        has_an_odd_end = _is_whole_negative(lows[position]) or _is_usual_code(lows[position], highs[position])
        if has_an_odd_end and name not in exempt:
            codes = likely_codes(matrix[:, position], may_be_a_scale=may_be_a_form)
            if codes:
                found.setdefault(tuple(codes), []).append(name)
    if not found:
        return
    names = [name for own in found.values() for name in own]
    every_code = sorted({code for own in found for code in own}, key=float)
    first_codes, first_names = next(iter(found.items()))
    example = shlex.quote(f"{','.join(first_names[:_COLUMNS_IN_A_FLAG])}={','.join(first_codes)}")
    warn(
        f"{listing(every_code)} may stand for 'missing' in {listing(names)}, but are read as quantities. If they are "
        f"codes, name them, as in --missing {example} (Inputs(missing=…) in Python). --continuous confirms a column.",
        DataWarning,
    )


def likely_codes(column: np.ndarray, *, may_be_a_scale: bool = True) -> list[str]:
    """The values at either end of a column that stand apart from the rest, as codes do."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    # Codes at one end stretch the range by which those at the other are judged, so both ends are tried together.
    splits = [(low, high) for low in range(_MOST_CODES + 1) for high in range(_MOST_CODES + 1) if low or high]
    for n_low, n_high in sorted(splits, key=sum, reverse=True):
        stop = len(values) - n_high
        if stop - n_low < 2:
            continue
        rest = values[n_low:stop], counts[n_low:stop]
        if n_low and not _are_low_codes(values[:n_low], counts[:n_low], *rest):
            continue
        if n_high and not _are_high_codes(values[stop:], counts[stop:], *rest, may_be_a_scale):
            continue
        return [group_name(code) for code in (*values[:n_low], *values[stop:])]
    return []


def _are_low_codes(codes: np.ndarray, counts: np.ndarray, rest: np.ndarray, rest_counts: np.ndarray) -> bool:
    if counts.sum() < _FEWEST_CELLS or codes[-1] >= 0:
        return False
    is_far = rest[0] - codes[-1] > np.ptp(rest)
    are_usual = all(_is_usual_code(code) for code in codes)
    if rest[0] < 0:
        return are_usual and is_far and codes[-1] < -_LONGEST_SCALE
    if not are_usual:
        return is_far and all(map(_is_whole_negative, codes)) and counts.min() >= _FEWEST_CELLS
    if _is_scale(rest):
        return bool(rest[0] - codes[-1] > 1 and len(rest) > len(codes))  # -1, 0, 1 is itself a scale
    return is_far or (len(rest) > _LONGEST_SCALE and _is_spike(counts, rest_counts[:_NEAR]))


def _are_high_codes(
    codes: np.ndarray, counts: np.ndarray, rest: np.ndarray, rest_counts: np.ndarray, may_be_a_scale: bool
) -> bool:
    if counts.sum() < _FEWEST_CELLS or codes[0] < 0 or not all(_is_usual_code(code) for code in codes):
        return False
    gap = codes[0] - rest[-1]
    if codes[0] < _LONGEST_SCALE:
        thins_out = counts.sum() < rest_counts[-1] < _LEAST_SHARE_AT_A_SCALES_END * rest_counts.sum()
        ends_firmly = rest_counts[-1] >= _FEWEST_AT_A_SCALES_END and not thins_out
        return bool(may_be_a_scale and _is_scale(rest) and ends_firmly and gap > 1)
    return bool(gap > np.ptp(rest) or (codes[0] >= _SMALLEST_LONG_CODE and _is_spike(counts, rest_counts[-_NEAR:])))


def _is_scale(values: np.ndarray) -> bool:
    return bool(values[0] in (0, 1) and len(values) <= _LONGEST_SCALE and (np.diff(values) == 1).all())


def _is_spike(counts: np.ndarray, nearby_counts: np.ndarray) -> bool:
    return bool(counts.max() > _SPIKE * nearby_counts.max())


def _is_usual_code(*values: float) -> bool:
    """Whether any of them is."""
    return any(_CODE.fullmatch(group_name(value)) for value in values)


def _is_whole_negative(value: float) -> bool:
    return value < 0 and float(value).is_integer()
