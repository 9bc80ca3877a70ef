"""Numbers that look like codes for "missing". An unmistakable one is a gap, and a doubtful one is a question."""

import re
import shlex
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.groups import group_name
from unconfound.data.missing import blanked
from unconfound.errors import InputError, listing

_CODE = re.compile(r"[789]|-[1-9]|-?(9+[5-9]|(6{2,}|7{2,}|8{2,})|9{2,}\.9+|9{3,}\.\d+|\d{20,})|-32768|32767|65535")
_NINES = re.compile(r"-?(9+[7-9]|9{2,}\.9+|9{3,}\.\d+|\d{20,})|-32768|32767|65535")  # which nothing else is
_FEWEST_POSITIVE_CELLS = 3  # a count may be 99 once or twice by chance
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
_FULL_FIELD = re.compile(r"9{4,}")  # the most that a field for an amount can hold
_LONG_TAIL = 10  # times the mean, which even an exponential tail seldom reaches
_MOST_AT_A_TOP_CODE = 0.02  # of the cells; more would be no tail


def with_unmistakable_codes(
    missing: Mapping[str, list[str]] | None, views: Mapping[str, Any], exempt: Collection[str]
) -> dict[str, list[str]]:
    """The codes that the user has named, by column, and the unmistakable ones in the tables among these views."""
    codes = dict(missing or {})
    for view in views.values():
        if isinstance(view, pd.DataFrame):
            for name, own in unmistakable_codes(blanked(view, missing or {}), exempt).items():
                codes[name] = [*codes.get(name, []), *own]
    return codes


def unmistakable_codes(frame: pd.DataFrame, exempt: Collection[str] = ()) -> dict[str, list[str]]:
    """By column, the runs of nines that lie far outside it.

    A long negative one is then a code in every column that it lies below, even if it only turns up in later rows.
    """
    numeric = frame.select_dtypes("number", exclude=["timedelta", "complex"])
    lows, highs = numeric.min().to_numpy(float, na_value=np.nan), numeric.max().to_numpy(float, na_value=np.nan)
    found: dict[str, set[str]] = {}
    for position, (name, low, high) in enumerate(zip(map(str, numeric), lows, highs, strict=True)):
        if name not in exempt and any(_NINES.fullmatch(_spelled(end)) for end in (low, high)):
            found[name] = _far_nines(numeric.iloc[:, position].dropna().to_numpy(float))
    for code in {code for own in found.values() for code in own if float(code) <= -_SMALLEST_LONG_CODE}:
        for name, low in zip(map(str, numeric), lows, strict=True):
            if name not in exempt and np.float32(low) >= np.float32(code):
                found.setdefault(name, set()).add(code)
    return {name: sorted(own, key=float) for name, own in found.items() if own}


def _far_nines(column: np.ndarray) -> set[str]:
    """Among a few other values, as in a list of prices, positive nines are doubtful unless those are a scale."""
    values, counts = _tally(column)
    ends = {*range(len(values))[:_MOST_CODES], *range(len(values))[-_MOST_CODES:]}
    nines = [position for position in ends if _NINES.fullmatch(_spelled(values[position]))]
    rest = np.delete(values, nines)
    if len(rest) < 2:
        return set()
    is_low = values < rest[0] - np.ptp(rest)
    is_low |= (rest[0] >= 0) & (values <= -_SMALLEST_LONG_CODE)
    is_high = (values > rest[-1] + np.ptp(rest)) & (counts >= _FEWEST_POSITIVE_CELLS)
    is_high &= len(rest) > _LONGEST_SCALE or _is_scale(rest)
    is_low &= (values < 0) & ((counts >= _FEWEST_CELLS) | (values <= -_SMALLEST_LONG_CODE))
    return {_spelled(values[position]) for position in nines if is_low[position] or (is_high & (values > 0))[position]}


def _tally(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count the values that could be codes for a gap, which a top code is not.

    That is a run of nines at the end of a long tail whose amounts have as many digits. It means "this much or more".
    """
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    is_top_coded = (
        len(values) > _LONGEST_SCALE
        and _FULL_FIELD.fullmatch(_spelled(values[-1]))
        and counts[-1] < _MOST_AT_A_TOP_CODE * counts.sum()
        and not _is_usual_code(values[-2])
        and values[-2] > max(values[-1] / 10, _LONG_TAIL * np.average(np.abs(values[:-1]), weights=counts[:-1]))
    )
    return (values[:-1], counts[:-1]) if is_top_coded else (values, counts)


def _spelled(value: float) -> str:
    """As it was typed, if it has been through single precision: 999.9 and not 999.900024."""
    with np.errstate(over="ignore"):
        return group_name(np.float32(value) if float(np.float32(value)) == value else value)


def require_no_codes(matrix: np.ndarray, columns: list[str], exempt: Collection[str]) -> None:
    """Ask about values that may be codes, but not in `exempt` columns. `matrix` is in their own units."""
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
    raise InputError(
        f"Do {listing(every_code)} stand for 'missing' in {listing(names)}? If so, name them, as in --missing "
        f"{example} (Inputs(missing=…) in Python). If they are quantities, name the columns with --continuous."
    )


def likely_codes(column: np.ndarray, *, may_be_a_scale: bool = True) -> list[str]:
    """The values at either end of a column that stand apart from the rest, as codes do."""
    values, counts = _tally(column)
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
