"""Numbers such as -999, which many tables have in the place of a missing value."""

from collections.abc import Mapping

import numpy as np

from ptpattern.errors import caution, listing, option

_NINES = {10**digits - 1 for digits in range(2, 13)}
_FRACTIONS = 0, 0.9, 0.25  # as in 999.9 and -999.25, but not in the price 99.99
_FAR = 3  # times the range of the other values


def looks_like_sentinel(value: float) -> bool:
    return abs(value) // 1 in _NINES and round(abs(value) % 1, 2) in _FRACTIONS


def sentinels_in(values: np.ndarray, ends: tuple[float, float]) -> list[float]:
    """Return those of a column's least and greatest value that are all nines, repeat, and lie far from the others."""
    suspects = [end for end in ends if looks_like_sentinel(end) and (values == end).sum() > 1]
    if not suspects or not len(others := values[~np.isin(values, suspects) & ~np.isnan(values)]):
        return []
    return [end for end in suspects if 0 < _FAR * np.ptp(others) < np.abs(others - end).min()]


def warn_of_sentinels(found: Mapping[str, list[float]]) -> None:
    if columns := [name for name, values in found.items() if values]:
        cells = list(dict.fromkeys(f"{value:.12g}" for name in columns for value in found[name]))
        cause = (
            f"{' and '.join(cells[:4])} in {listing(columns, 5)} is far from all other values, and is used as a number"
        )
        caution(f"{cause}. If it stands for a missing value, make it one, as by {option('missing', cells[:4])}.")
