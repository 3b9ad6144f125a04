"""The default step that keeps a few far values from deciding the scale of their column."""

import copy
import math
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor

from ptpattern.data import Columns, Dataset
from ptpattern.features.far_bands import Band, far_bands
from ptpattern.features.feature import Feature


class FarValues(Feature, name="far_values"):
    """Replaces the values that lie far outside the bulk of their column. All others stay exactly as they are.

    Each band of far values is treated in one of three ways, by the classes of its rows:

    - *clipped* to the nearest ordinary value, if its classes are like those there, and it is not one common code;
    - *missing*, if its classes are like those of the bulk;
    - *apart*, if its classes differ from the bulk's. The band then counts as missing too, and gets a column of its own.
      That column is 0 outside the band, and rises from 1 to 2 across it, away from the bulk.

    A monotone column must keep its order, so there a band counts as missing only while the model learns, and is
    otherwise clipped where it starts.

    Args:
        adds_columns: if not, a band is clipped where it would be set apart.
    """

    adds_columns: bool = True

    takes = "any"
    takes_gaps = True
    keeps_order = True

    def _fit(self, data: Dataset) -> None:
        found = far_bands(data, data.columns.plain_numbers)
        self.idle_ = not found
        if not self.adds_columns:
            found = {column: list(map(_never_apart, bands)) for column, bands in found.items()}
        self.bands_: list[Any] = [[column, asdict(band)] for column, bands in found.items() for band in bands]
        directions = data.directions
        self.monotone_ = [column for column in found if directions[column]]
        self._tabulate(data.width, data.run.device)

    @property
    def bands(self) -> list[tuple[int, Band]]:
        """Each band, as a pair of its column's position and the band."""
        return [(column, Band(**fields)) for column, fields in self.bands_]

    @property
    def apart(self) -> list[tuple[int, Band]]:
        """Those of `bands` that get a column of their own."""
        return [(column, band) for column, band in self.bands if band.treatment == "apart"]

    def _tabulate(self, width: int, device: torch.device) -> None:
        """Lay the bands out as tensors, with a row for each column that has any."""
        by_column: dict[int, list[Band]] = {}
        for column, band in self.bands:
            by_column.setdefault(column, []).append(band)
        shape = len(by_column), max(map(len, by_column.values()), default=0)
        table = torch.zeros(4, *shape, dtype=torch.float64, device="cpu")
        places = list(range(width))
        for row, (column, bands) in enumerate(by_column.items()):
            places[column] = width + row
            for number, band in enumerate(bands):
                in_training = band.edge if band.treatment == "clipped" else math.nan
                stand_in = band.limit if column in self.monotone_ else in_training
                table[:, row, number] = table.new_tensor([band.start, band.stop, stand_in, in_training])
        table = table.to(device)
        self.limits_ = table[:2].clone()  # each band's start and stop
        self.stand_in_ = table[2].clone()  # what replaces a band's values in prediction
        self._in_training = table[3]  # what replaces them while the model learns
        self.tamed_ = torch.tensor(list(by_column), dtype=torch.int64, device=device)  # the columns with bands
        self.places_ = self.tamed_.new_tensor(places)  # where each column is among x and the tamed columns after it
        self.sources_ = self.tamed_.new_tensor([column for column, _ in self.apart])  # the source of each added column
        ramps = [_ramp(band) for _, band in self.apart]
        self.ramps_ = self.limits_.new_tensor(ramps).view(-1, 4).T.contiguous()

    def _outputs(self, inputs: Columns) -> Columns:
        return inputs + Columns.numeric(_added_name(inputs.names[column], band) for column, band in self.apart)

    def learn_and_map(self, data: Dataset) -> Dataset:
        if self.learn(data).idle_:
            return data
        tamed = data.through(partial(self._tamed, self._in_training), self.columns_)
        return tamed.constrained({**data.monotone, **self._added_directions(data)})

    def _added_directions(self, data: Dataset) -> dict[str, int]:
        """Return the monotone direction of each added column, so that the model stays monotone in its source column."""
        signs = {}
        for column, band in self.apart:
            if column in self.monotone_:
                name = data.columns.names[column]
                signs[_added_name(name, band)] = data.monotone[name] if band.is_above else -data.monotone[name]
        return signs

    def _map(self, x: Tensor) -> Tensor:
        return self._tamed(self.stand_in_, x)

    def _is_inside(self, values: Tensor) -> Tensor:
        """Return (N, columns with bands, bands): whether each value is in each band of its column."""
        start, stop = self.limits_
        return (values.double()[:, :, None] >= start) & (values.double()[:, :, None] < stop)

    def share_tamed(self, x: Tensor) -> float:
        """Return the greatest share of the rows of x that fall in any one band."""
        return float(self._is_inside(x.to(self.tamed_.device)[:, self.tamed_]).double().mean(0).max())

    def _tamed(self, stand_ins: Tensor, x: Tensor) -> Tensor:
        """Return x with each far value replaced by its band's stand-in, followed by the added columns."""
        values = x[:, self.tamed_]
        is_inside = self._is_inside(values)
        stand_in = torch.where(is_inside, stand_ins, 0).sum(2).to(x.dtype)
        tamed = torch.where(is_inside.any(2), stand_in, values)
        rows = torch.cat([x, tamed], 1)[:, self.places_]
        return torch.cat([rows, self._added_columns(x)], 1) if self.sources_.numel() else rows

    def _added_columns(self, x: Tensor) -> Tensor:
        values = x[:, self.sources_].double()
        start, stop, nearest, slope = self.ramps_
        is_inside = (values >= start) & (values < stop)
        rise = ((torch.where(is_inside, values, nearest) - nearest) * slope).clamp(0, 1)
        return torch.where(is_inside, 1 + rise, 0).to(x.dtype)

    def on_bulk(self) -> Self:
        """Return a copy of the step that treats every value as ordinary, and so is affine."""
        step = copy.deepcopy(self)
        step.limits_ = torch.zeros_like(self.limits_)
        step.ramps_ = torch.zeros_like(self.ramps_)
        return step


def _never_apart(band: Band) -> Band:
    return replace(band, treatment="clipped") if band.treatment == "apart" else band


def _ramp(band: Band) -> list[float]:
    """Return a band's limits, its value nearest to the bulk, and the slope that leads from there to its farthest."""
    nearest, farthest = (band.low, band.high) if band.is_above else (band.high, band.low)
    return [band.start, band.stop, nearest, 1 / (farthest - nearest) if farthest != nearest else 0]


def _added_name(column: str, band: Band) -> str:
    return f"{column} from {band.low:.10g}" if band.is_above else f"{column} up to {band.high:.10g}"
