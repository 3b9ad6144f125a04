"""A linear or additive model as a table of terms, in the user's own columns and units.

A column's term is what the scores gain when that column of a reference row takes another value. The term of a pair of
columns is what the two gain together beyond their own terms. A band is a range of outlying values that `FarValues`
treats specially, and the bulk is the range of a column's ordinary values.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ptpattern.data import by_value, name_of_missing
from ptpattern.decisions import Decision
from ptpattern.decisions.calibration import Isotonic
from ptpattern.errors import InputError, note
from ptpattern.features.far_bands import Band
from ptpattern.models import Additive
from ptpattern.pipeline.pipeline import Pipeline
from ptpattern.schema.field import Field

POINTS = 20 / math.log(2)  # per unit of log-odds, so that 20 points double the odds
_EXACT_DIGITS = 14
_JUMP = 1e-7  # the width of the steep piece that stands for a jump, as a share of the column's range


@dataclass(frozen=True)
class Terms:
    """What each column adds to a fitted model's scores."""

    pipeline: Pipeline
    decision: Decision
    typical: Tensor  # some encoded rows that stand for those of training

    @cached_property
    def reference(self) -> Tensor:
        """(1, D): the median of each numeric column, and the commonest category of each other column."""
        row = self.typical.nanmedian(0).values
        categorical = self.pipeline.schema.columns.symbolic
        row[categorical] = self.typical[:, categorical].mode(0).values
        return row.nan_to_num()[None]

    @property
    def is_isotonic(self) -> bool:
        """Whether the calibration is isotonic, so that the calibrated log-odds are not a sum of terms."""
        return isinstance(getattr(self.decision, "calibrator_", None), Isotonic)

    def _rows(self, columns: Sequence[int], values: Any) -> Tensor:
        """Return copies of the reference row, in which `columns` take each of `values` in turn."""
        rows = self.reference.repeat(len(values), 1)
        rows[:, columns] = rows.new_tensor(np.reshape(values, (len(values), len(columns))))
        return rows

    def _scores(self, rows: Tensor) -> np.ndarray:
        """Return each class's log-posterior minus the mean over classes; for two classes, one column of log-odds."""
        decision = self.decision.untuned()
        with torch.no_grad():
            log_proba = self.pipeline(rows)
            log_proba = log_proba if self.is_isotonic else self.decision.calibrated(log_proba)
            scores = decision.log_posterior(log_proba, self.pipeline.model.counts_).numpy()
        if len(decision.classes_) == 2:
            return np.diff(scores[:, by_value(decision.classes_)])
        return scores - scores[:, self.pipeline.model.seen_].mean(1, keepdims=True)

    @cached_property
    def _intercept(self) -> np.ndarray:
        return self._scores(self.reference)

    def gains(self, columns: Sequence[int], values: Any) -> np.ndarray:
        """Return what the scores gain when `columns` of the reference row take each of `values` in turn."""
        return self._scores(self._rows(columns, values)) - self._intercept

    @cached_property
    def _fields(self) -> dict[str, Field]:
        return {field.name: field for field in self.pipeline.schema.fields}

    @cached_property
    def _bands(self) -> dict[int, list[Band]]:
        """The bands of far values in each column."""
        step = self.pipeline.far_values
        bands = defaultdict(list)
        if step:
            for column, band in step.bands:
                bands[column].append(band)
        return bands

    def _bulk(self, column: int) -> tuple[float, float]:
        """Return the least and the greatest ordinary training value of a column, moved apart if they are equal."""
        field = self._fields[self.pipeline.schema.columns.names[column]]
        low = field.low or 0.0
        high = field.high or 0.0
        for band in self._bands[column]:
            if band.is_above:
                low = min(low, band.edge)
                high = band.edge
            else:
                low = band.edge
                high = max(high, band.edge)
        return low, high if high > low else low + max(1, abs(low))

    def _probes(self, column: int) -> np.ndarray:
        """Return values of a column that together change every model input made from it. The last is NaN."""
        categories = self.pipeline.schema.columns.symbols[column]
        if categories:
            return np.append(np.arange(len(categories)), np.nan)
        return np.array([*self._bulk(column), *(band.low for band in self._bands[column]), np.nan])

    @cached_property
    def _owners(self) -> dict[int, int]:
        """The user's column from which each of the model's inputs is made."""
        owners: dict[int, int] = {}
        for column in range(self.reference.shape[1]):
            inputs = self.pipeline.transform(self._rows([column], self._probes(column)))
            for moved in (inputs != inputs[0]).any(0).nonzero()[:, 0].tolist():
                if owners.setdefault(moved, column) != column:
                    raise InputError("a scorecard needs a curve for each column, and the steps mix the columns.")
        return owners

    def _model_knots(self, pipeline: Pipeline, column: int, low: float, high: float, of_pairs: bool) -> np.ndarray:
        """Return an additive model's knots in a column's own units. The steps' affine map is found from two values."""
        model = pipeline.model
        all_knots = [np.zeros(0)]
        at_low, at_high = pipeline.transform(self._rows([column], [low, high])).numpy()
        for model_input in np.flatnonzero(at_low != at_high).tolist():
            if not of_pairs or any(model_input in pair for pair in model.pairs_):
                scale = (at_high[model_input] - at_low[model_input]) / (high - low)
                shift = at_low[model_input] - scale * low
                knots = (model.knots(model_input, of_pairs).numpy(force=True) - shift) / scale
                all_knots.append(_tidied(knots, shift / scale))
        return np.concatenate(all_knots)

    def _knots(self, column: int, of_pairs: bool) -> np.ndarray:
        """Return the values of a numeric column between which its term is linear. At a band's limit it may jump."""
        low, high = self._bulk(column)
        if self.pipeline.model.linear:  # a straight line has no knots of its own, so round typical values serve
            typical = self.typical[1::3, column].numpy().clip(low, high)
            spread = np.ptp(np.nan_to_num(typical)) or high - low
            knots = [typical.round(1 - math.floor(math.log10(spread)))]
        else:
            knots = [self._model_knots(self.pipeline.on_bulk(), column, low, high, of_pairs)]
        for band in self._bands[column]:
            knots.append(np.array([band.limit]))
            if of_pairs:  # a pair's grid cannot jump, so it gets a steep piece
                knots.append(np.array([band.limit - _JUMP * max(high - low, abs(band.limit - band.edge))]))
            if band.treatment == "apart" and band.low < band.high:
                knots.append(np.array([band.low, band.high]))
                if not self.pipeline.model.linear:
                    knots.append(self._model_knots(self.pipeline, column, band.low, band.high, of_pairs))
        numbers = np.concatenate(knots) + 0.0  # adding 0 turns -0 into 0
        numbers = np.unique(numbers[~np.isnan(numbers)])
        # Of several knots that print alike, only the last is kept.
        by_text = {self._as_text(column, number): number for number in numbers}
        return np.array(list(by_text.values()) or [low])

    def _values(self, column: int, of_pairs: bool = False) -> np.ndarray:
        """Return a column's codes or knots, and last NaN."""
        if self.pipeline.schema.columns.symbols[column]:
            return self._probes(column)
        return np.append(self._knots(column, of_pairs), np.nan)

    def _as_text(self, column: int, value: float) -> str:
        """Return a value as text, with more digits if the column's offset is large beside its range."""
        low, high = self._bulk(column)
        offset_digits = math.floor(math.log10(max(1, abs(low) / (high - low))))
        return self.pipeline.schema.format_value(column, value, digits=10 + offset_digits)

    def _names(self, column: int, values: np.ndarray) -> list[str]:
        """Return codes or knots as text, and last a name for the missing values that no category has."""
        names = [self._as_text(column, value) for value in values[:-1]]
        return [*names, name_of_missing("missing", names)]

    def _outer_slopes(self, column: int) -> tuple[float, float]:
        """Return the slopes below the first knot and above the last.

        Only a linear model has any, and only on a side that has no band of far values.
        """
        if not self.pipeline.model.linear:
            return 0.0, 0.0
        ends = self._bulk(column)
        slope = float(np.diff(self.gains([column], ends)[:, 0])[0] / np.diff(ends)[0])
        has_band_below = any(not band.is_above for band in self._bands[column])
        has_band_above = any(band.is_above for band in self._bands[column])
        return 0.0 if has_band_below else slope, 0.0 if has_band_above else slope

    def _bins(self, column: int) -> Iterator[dict[str, Any]]:
        """Yield the scorecard's lines for one column: one for each category, or for each range between knots."""
        values = self._values(column)
        names = self._names(column, values)
        gains = self.gains([column], values)[:, 0]
        if self.pipeline.schema.columns.symbols[column]:
            yield from ({"bin": name, "log_odds": gain} for name, gain in zip(names, gains, strict=True))
            return
        knots = values[:-1]
        just_under = np.nextafter(knots, -np.inf)
        gains_under = self.gains([column], just_under)[:, 0]
        widths = just_under[1:] - knots[:-1]
        slopes = (gains_under[1:] - gains[: len(widths)]) / np.where(widths > 0, widths, np.inf)
        first_slope, last_slope = self._outer_slopes(column)
        bins = [f"{low} to under {high}" for low, high in itertools.pairwise(names[:-1])] + [f"{names[-2]} or more"]
        yield {"bin": f"under {names[0]}", "log_odds": gains_under[0], "at": knots[0], "per_unit": first_slope}
        for name, gain, knot, per_unit in zip(bins, gains, knots, [*slopes, last_slope], strict=False):
            yield {"bin": name, "log_odds": gain, "at": knot, "per_unit": per_unit}
        yield {"bin": names[-1], "log_odds": gains[-1]}

    def _cells(self, first: int, second: int) -> Iterator[dict[str, Any]]:
        """Yield the scorecard's lines for a pair of columns: one for each point of their grid."""
        values = self._values(first, of_pairs=True), self._values(second, of_pairs=True)
        grid = np.array(list(itertools.product(*values)))
        gains = self.gains([first, second], grid) - self.gains([first], grid[:, 0]) - self.gains([second], grid[:, 1])
        names = itertools.product(self._names(first, values[0]), self._names(second, values[1]))
        for (one, other), gain in zip(names, gains[:, 0], strict=True):
            yield {"bin": f"{one} & {other}", "log_odds": gain}

    def scorecard(self) -> pd.DataFrame:
        """Return the table that `Classifier.scorecard` describes."""
        model = self.pipeline.model
        names = self.pipeline.schema.columns.names
        classes = self.decision.classes_
        if len(classes) != 2:
            raise InputError(f"a scorecard is for two classes, and there are {len(classes)}. Use explain.")
        if not (model.linear or isinstance(model, Additive)) or self.pipeline.schema.media:
            found = "a model of images, sound or text" if self.pipeline.schema.media else model.key()
            raise InputError(f"{found} has no scorecard. Fit logistic or additive to numbers and categories.")
        for step in self.pipeline.steps:
            if step.affine:
                continue
            if step.key() == "target_encode":
                remedy = "Name that step in features, with pairs=0 and above=100"
                raise InputError(f"target_encode crosses wide categories with others, so no scorecard fits. {remedy}.")
            remedy = "Leave it out; additive finds curves."
            raise InputError(f"the step {step.key()} leaves no scorecard in the columns' own units. {remedy}")
        if self.is_isotonic:
            note("the scorecard adds up to the log-odds before the isotonic calibration, which keeps the rows' order.")
        owners = {} if model.linear else self._owners
        pairs = {tuple(sorted(owners[each] for each in pair)) for pair in getattr(model, "pairs_", ())}
        rows = [{"term": "(intercept)", "bin": "", "log_odds": self._intercept[0, 0]}]
        rows += [{"term": name} | row for column, name in enumerate(names) for row in self._bins(column)]
        for first, second in sorted(pair for pair in pairs if pair[0] != pair[1]):
            rows += [{"term": f"{names[first]} & {names[second]}"} | row for row in self._cells(first, second)]
        table = pd.DataFrame(rows, columns=["term", "bin", "log_odds", "points", "at", "per_unit"])
        table["log_odds"] = table["log_odds"].round(12) + 0.0  # adding 0 turns -0 into 0
        return table.assign(points=table["log_odds"] * POINTS, of=classes[by_value(classes)[1]])


def _tidied(knots: np.ndarray, origin: float) -> np.ndarray:
    """Round off what a change of origin and unit has done to the last digits of some values."""
    sizes = np.maximum(np.abs(knots), abs(origin)).clip(min=1e-300)
    digits = _EXACT_DIGITS - np.floor(np.log10(sizes)).astype(int)
    return np.array([round(knot, places) for knot, places in zip(knots.tolist(), digits.tolist(), strict=True)])
