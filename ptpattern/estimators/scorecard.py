"""A linear or additive model as a table of terms, in the user's own columns and units.

A term is what the scores gain when one column of a typical row takes another value. That of a pair is what two columns
then gain beyond their own terms.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ptpattern.data import by_value
from ptpattern.decisions import Decision
from ptpattern.decisions.calibration import Isotonic
from ptpattern.errors import InputError, note
from ptpattern.estimators.pipeline import Pipeline
from ptpattern.models import Additive

POINTS = 20 / math.log(2)  # for a unit of log-odds, so that 20 double the odds


@dataclass(frozen=True)
class Terms:
    pipeline: Pipeline
    decision: Decision
    typical: Tensor  # some encoded rows that stand for those of training

    @cached_property
    def reference(self) -> Tensor:
        """(1, D): the median of each number, and the commonest of each symbol."""
        row, symbolic = self.typical.nanmedian(0).values, self.pipeline.schema.columns.symbolic
        row[symbolic] = self.typical[:, symbolic].mode(0).values
        return row.nan_to_num()[None]

    @property
    def is_bent(self) -> bool:
        """Whether the calibration leaves the log-odds no sum of terms."""
        return isinstance(getattr(self.decision, "calibrator_", None), Isotonic)

    def _rows(self, columns: Sequence[int], values: Any) -> Tensor:
        rows = self.reference.repeat(len(values), 1)
        rows[:, columns] = rows.new_tensor(np.reshape(values, (len(values), len(columns))))
        return rows

    def _scores(self, rows: Tensor) -> np.ndarray:
        """Return each class's log-posterior less their mean; of two classes, the one column of log-odds."""
        decision = self.decision.untuned()
        with torch.no_grad():
            log_proba = self.pipeline(rows)
            log_proba = log_proba if self.is_bent else self.decision.calibrated(log_proba)
            scores = decision.posterior(log_proba, self.pipeline.model.counts_).numpy()
        if len(decision.classes_) == 2:
            return np.diff(scores[:, by_value(decision.classes_)])
        return scores - scores[:, self.pipeline.model.seen_].mean(1, keepdims=True)

    @cached_property
    def _intercept(self) -> np.ndarray:
        return self._scores(self.reference)

    def gains(self, columns: Sequence[int], values: Any) -> np.ndarray:
        """Return what the scores gain when some columns of the typical row take each of some values."""
        return self._scores(self._rows(columns, values)) - self._intercept

    def _ends(self, column: int) -> np.ndarray:
        """Return two values of a number, or all codes of a symbol, and last a gap."""
        if symbols := self.pipeline.schema.columns.symbols[column]:
            return np.append(np.arange(len(symbols)), np.nan)
        low, high = (float(end) for end in self.typical[:, column].nan_to_num().aminmax())
        return np.array([low, high if high > low else low + max(1, abs(low)), np.nan])

    @cached_property
    def _owners(self) -> dict[int, int]:
        """The user's column from which each of the model's inputs is made."""
        owners: dict[int, int] = {}
        for column in range(self.reference.shape[1]):
            inputs = self.pipeline.transform(self._rows([column], self._ends(column)))
            for moved in (inputs != inputs[0]).any(0).nonzero()[:, 0].tolist():
                if owners.setdefault(moved, column) != column:
                    raise InputError("a scorecard needs a curve for each column, and the steps mix the columns.")
        return owners

    def _values(self, column: int, of_pairs: bool = False) -> np.ndarray:
        """Return a column's codes, or the numbers between which its term is straight; and last a gap."""
        model, ends = self.pipeline.model, self._ends(column)
        if self.pipeline.schema.columns.symbols[column]:
            return ends
        unit = 10 ** math.floor(math.log10(ends[1] - ends[0]))
        knots = [(self.typical[1::3, column].numpy() / unit).round(1) * unit] if model.linear else []
        low, high = self.pipeline.transform(self._rows([column], ends[:2]))
        for moved in () if model.linear else (low != high).nonzero()[:, 0].tolist():
            if not of_pairs or any(moved in pair for pair in model.pairs_):
                shares = (model.knots(moved, of_pairs).cpu() - low[moved]) / (high[moved] - low[moved])
                knots.append(ends[0] + (ends[1] - ends[0]) * shares.numpy())
        numbers = np.concatenate([*knots, []]).round(9 - round(math.log10(unit))) + 0.0
        numbers = np.unique(numbers[~np.isnan(numbers)])
        return np.append(numbers if len(numbers) else ends[0], np.nan)

    def _spelt(self, column: int, value: float) -> str:
        schema = self.pipeline.schema
        if math.isnan(value):
            return "missing"
        if schema.columns.names[column] in schema.dates:
            return str(np.datetime64(round(86_400 * value), "s")).removesuffix("T00:00:00")
        return symbols[int(value)] if (symbols := schema.columns.symbols[column]) else f"{value:.10g}"

    def _bins(self, column: int) -> Iterator[dict[str, Any]]:
        values = self._values(column)
        gains, names = self.gains([column], values)[:, 0], [self._spelt(column, value) for value in values]
        if self.pipeline.schema.columns.symbols[column]:
            yield from ({"bin": name, "log_odds": gain} for name, gain in zip(names, gains, strict=True))
            return
        knots, slope = values[:-1], 0.0  # an additive model is level beyond its knots
        if self.pipeline.model.linear:
            ends = self._ends(column)[:2]
            slope = float(np.diff(self.gains([column], ends)[:, 0])[0] / np.diff(ends)[0])
        bins = [f"{low} to under {high}" for low, high in itertools.pairwise(names[:-1])] + [f"{names[-2]} or more"]
        slopes = [*np.diff(gains[:-1]) / np.diff(knots), slope]
        yield {"bin": f"under {names[0]}", "log_odds": gains[0], "at": knots[0], "per_unit": slope}
        for name, gain, knot, per_unit in zip(bins, gains, knots, slopes, strict=False):
            yield {"bin": name, "log_odds": gain, "at": knot, "per_unit": per_unit}
        yield {"bin": "missing", "log_odds": gains[-1]}

    def _cells(self, first: int, second: int) -> Iterator[dict[str, Any]]:
        grid = np.array(list(itertools.product(self._values(first, True), self._values(second, True))))
        gains = self.gains([first, second], grid) - self.gains([first], grid[:, 0]) - self.gains([second], grid[:, 1])
        for (one, other), gain in zip(grid, gains[:, 0], strict=True):
            yield {"bin": f"{self._spelt(first, one)} & {self._spelt(second, other)}", "log_odds": gain}

    def scorecard(self) -> pd.DataFrame:
        model, names, classes = self.pipeline.model, self.pipeline.schema.columns.names, self.decision.classes_
        if len(classes) != 2:
            raise InputError(f"a scorecard is for two classes, and there are {len(classes)}. Use explain.")
        if not (model.linear or isinstance(model, Additive)) or self.pipeline.schema.media:
            found = "a model of images, sound or text" if self.pipeline.schema.media else model.key()
            raise InputError(f"{found} has no scorecard. Fit logistic or additive to numbers and categories.")
        for step in (step for step in self.pipeline.steps if not step.affine):
            if step.key() == "target_encode":
                remedy = "Name that step in features, with pairs=0 and above=100"
                raise InputError(f"target_encode crosses wide categories with others, so no scorecard fits. {remedy}.")
            remedy = "Leave it out; additive finds curves."
            raise InputError(f"the step {step.key()} leaves no scorecard in the columns' own units. {remedy}")
        if self.is_bent:
            note("the scorecard adds up to the log-odds before the isotonic calibration, which keeps the rows' order.")
        owners = {} if model.linear else self._owners
        pairs = {tuple(sorted(owners[each] for each in pair)) for pair in getattr(model, "pairs_", ())}
        rows = [{"term": "(intercept)", "bin": "", "log_odds": self._intercept[0, 0]}]
        rows += [{"term": name} | row for column, name in enumerate(names) for row in self._bins(column)]
        for first, second in sorted(pair for pair in pairs if pair[0] != pair[1]):
            rows += [{"term": f"{names[first]} & {names[second]}"} | row for row in self._cells(first, second)]
        table = pd.DataFrame(rows, columns=["term", "bin", "log_odds", "points", "at", "per_unit"])
        table["log_odds"] = table["log_odds"].round(12) + 0.0
        return table.assign(points=table["log_odds"] * POINTS, of=classes[by_value(classes)[1]])
