"""Adding up a scorecard as the manual says to."""

import numpy as np
import pandas as pd
from scipy.interpolate import RegularGridInterpolator


def _name_of_missing(names):
    return "(missing)" if "(missing)" in set(names) else "missing"


def bin_of(bins, value):
    if pd.isna(value) or isinstance(value, str):
        return bins.set_index("bin")["log_odds"][_name_of_missing(bins["bin"]) if pd.isna(value) else value]
    line = bins.iloc[int((bins["at"][1:] <= value).sum())]
    return line["log_odds"] + line["per_unit"] * (value - line["at"])


def cell_of(cells, values):
    keys, axes, point = cells["bin"].str.split(" & ", expand=True), [], []
    for side, value in enumerate(values):
        missing = _name_of_missing(keys[side])
        if pd.isna(value) or isinstance(value, str):
            keys = keys[keys[side] == (missing if pd.isna(value) else value)]
        else:
            keys = keys[keys[side] != missing]
            axes.append(keys[side].astype(float).unique())
            point.append(np.clip(value, axes[-1][0], axes[-1][-1]))
    grid = cells["log_odds"][keys.index].to_numpy().reshape([len(axis) for axis in axes])
    return RegularGridInterpolator(axes, grid)(point)[0] if axes else float(grid)


def added_up(card, X):
    """Return each row's log-odds."""
    terms = dict(list(card.groupby("term")))
    totals = np.full(len(X), terms.pop("(intercept)")["log_odds"].item())
    for name, lines in terms.items():
        totals += [
            cell_of(lines, row[name.split(" & ")]) if " & " in name else bin_of(lines, row[name])
            for _, row in X.iterrows()
        ]
    return totals
