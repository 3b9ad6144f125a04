"""Keeping extreme ("wild") values out of the moments that `partial_fit` adds up, as they cannot be taken out later."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from ptpattern.data import Dataset
from ptpattern.estimators.far_value_notes import tell_of_bands
from ptpattern.features.far_bands import Band, far_bands
from ptpattern.schema import Schema

# A band is wild if it lies this many times further beyond the edge of the ordinary values than that edge lies from the
# median. A nearer band may be a tail that other batches fill in.
_WILD = 20


def without_wild_cells(data: Dataset, schema: Schema) -> Dataset:
    """Return a batch in which extreme values, and repeated codes such as 9999, are clipped or made missing.

    A range of far values that tells the class is kept, since it may be where that class lies.
    """
    medians = data.parts[0].x.nanmedian(0).values.tolist()
    found = far_bands(data, data.columns.plain_numbers)
    wild = [(column, band) for column, bands in found.items() for band in bands if _is_wild(band, medians[column])]
    if not wild:
        return data
    wild = [
        (column, replace(band, treatment="missing") if band.treatment == "apart" else band) for column, band in wild
    ]
    tell_of_bands(schema, wild)

    def tamed(x: Tensor) -> Tensor:
        x = x.clone()
        for column, band in wild:
            is_inside = (x[:, column] >= band.low) & (x[:, column] <= band.high)
            x[:, column] = torch.where(is_inside, band.edge if band.treatment == "clipped" else math.nan, x[:, column])
        return x

    return data.through(tamed)


def _is_wild(band: Band, median: float) -> bool:
    distance = band.low - band.edge if band.is_above else band.edge - band.high
    is_one_value = band.low == band.high
    if distance > _WILD * abs(band.edge - median):
        return is_one_value or band.treatment != "apart"
    return is_one_value and band.rows > 1 and band.treatment == "missing"
