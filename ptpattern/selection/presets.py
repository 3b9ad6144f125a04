"""A preset's list of models for one table.

Each entry's cost is estimated from the table's shape and not measured, so the list is the same on every machine. Costs
are in seconds of one core of the machine on which benchmarks/presets.py fitted them, for five folds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import resources
from typing import Any, Literal, Self, get_args

import yaml

from ptpattern.estimators import Classifier
from ptpattern.folds.options import MOST_ROWS_FOR_FOLDS
from ptpattern.models import MLP, Additive
from ptpattern.models.input_embedding import sorted_sample
from ptpattern.pipeline.encoded_table import EncodedTable
from ptpattern.pipeline.pipeline import Pipeline

Preset = Literal["quick", "balanced", "thorough"]
# A required entry is always tried, and an optional one if the allowance lasts. A shown entry, such as a textbook
# classifier, is there for the leaderboard, and is tried if it costs no more than its `share` of the allowance.
Role = Literal["required", "optional", "shown"]

_RELATIVE_ALLOWANCE = {"quick": 0.5, "balanced": 1.0, "thorough": 4.0}  # each preset's allowance, relative to balanced
_LEAST_ALLOWANCE = 10.0  # seconds
_TIMES_CATBOOST = 2.3  # the balanced allowance, relative to the time of CatBoost with its defaults
_WIDE = 600  # columns
_ALLOWANCE_WHEN_WIDE = 0.7  # the share of the allowance for a wide table; reading, summarising and saving take the rest
_NARROWED_WIDTHS = (300, 100, 40)  # the numbers of columns to which a wide table may be screened
_ANY_WIDTH = ("lda", "least_squares", "fisher", "logistic", "naive_bayes")
_MANY_CLASSES = 10
_SCREENING_SECONDS = 3e-7  # seconds for each cell
_USUAL_ROWS = 3000  # the table size for which presets.yaml gives the learning rate of a fixed number of trees
_FASTEST_RATE = 0.3
_FEWEST_TREES = 100
_MOST_LEAVES = 10_000  # of a forest's tree, so that its file stays small even if it wins alone
_FITTED_ROWS = 30_000  # about the most rows of the tables that the costs were fitted to
_HOLD_OUT_COST = 0.45  # of one hold-out and a fit to all rows, relative to five folds
_SAMPLED_ROWS = 500
_FEW_VALUES = 20  # a column with more distinct values counts as continuous


@dataclass(frozen=True)
class Shape:
    """The sizes of a table, from which the cost of a fit is estimated."""

    rows: int
    columns: int  # as a model sees them, once categories and texts are numbers
    continuous: int  # those of `columns` that have many distinct values, and so need many bins or knots
    classes: int
    fields: int  # columns as the user has them
    categorical: int  # those of `fields` that have over two categories
    screenable: int  # those of `columns` that were numbers before any step
    has_vectors: bool = False  # of texts, images or sound

    @classmethod
    def of(cls, template: Classifier, encoded: EncodedTable) -> Self:
        schema = encoded.schema
        data = encoded.dataset(template.run())
        prepared = Pipeline.prepare(schema, template.features, Additive(), data)[1]
        _, values = sorted_sample(prepared, _SAMPLED_ROWS)
        return cls(
            rows=len(data),
            columns=prepared.width,
            continuous=int((values > _FEW_VALUES).sum()),
            classes=len(encoded.labels),
            fields=sum(field.used for field in schema.fields),
            categorical=sum(len(categories) > 2 for categories in schema.columns.symbols),
            screenable=len(schema.columns.numbers),
            has_vectors=bool(schema.encoders),
        )

    @property
    def outputs(self) -> int:
        """The number of scores that a model learns. Two classes need only one."""
        return 1 if self.classes <= 2 else self.classes

    @property
    def has_many_columns(self) -> bool:
        """Whether the columns are too many for the rows, and more than the tables had that the costs were fitted to."""
        return self.columns > max(_WIDE, self.rows / 2)

    @property
    def has_many_rows(self) -> bool:
        """Whether one hold-out validates the table. It then has far more rows than the tables that gave the list."""
        return self.rows > MOST_ROWS_FOR_FOLDS

    @property
    def sizes(self) -> tuple[int, ...]:
        """The rows, the columns, the lesser of those two, the continuous columns, and the outputs."""
        return self.rows, self.columns, min(self.rows, self.columns), self.continuous, self.outputs

    def narrowed(self, keep: int) -> Self:
        """Return the shape after a screen has kept `keep` of the screenable columns."""
        columns = self.columns - self.screenable + keep
        return replace(self, columns=columns, continuous=min(self.continuous, columns), screenable=keep)


def allowance(preset: Preset, shape: Shape) -> float:
    """Return the seconds that a preset may spend. On a large table they follow a low estimate of CatBoost's time."""
    seconds_per_row = shape.outputs * (1e-4 + 1.5e-6 * shape.fields) + 9e-5 * shape.categorical
    binning_seconds = 0.012 * shape.outputs * min(shape.fields, 256)
    catboost_seconds = shape.rows * seconds_per_row + binning_seconds
    allowed = _RELATIVE_ALLOWANCE[preset] * max(_LEAST_ALLOWANCE, _TIMES_CATBOOST * catboost_seconds)
    return _ALLOWANCE_WHEN_WIDE * allowed if shape.has_many_columns else allowed


@dataclass(frozen=True)
class PresetEntry:
    """A line of presets.yaml."""

    model: str
    options: Any  # or "auto", for the model's own grid
    seconds: Sequence[Sequence[float]] = ()  # the cost's terms, each [factor, *powers of `Shape.sizes`]
    since: Preset = "quick"  # the first preset that has it
    role: Role = "optional"
    share: float = 0.3  # of the allowance; an entry that costs more gets fewer columns, or is not shown
    fewest_classes: int = 1

    @property
    def takes_any_width(self) -> bool:
        return self.model in _ANY_WIDTH

    def cost(self, shape: Shape) -> float:
        """Return the seconds that the entry takes on a table.

        With many rows, a network makes ever fewer passes over them. So its cost then follows its schedule.
        """
        if self.model == "mlp" and shape.has_many_rows:
            growth = MLP().rows_drawn(shape.rows) / MLP().rows_drawn(_FITTED_ROWS)
            return _HOLD_OUT_COST * growth * self.cost(replace(shape, rows=_FITTED_ROWS))
        return sum(factor * math.prod(map(pow, shape.sizes, powers)) for factor, *powers in self.seconds)

    def options_for(self, shape: Shape) -> Any:
        """Return the options, with those of trees suited to the table."""
        if self.model == "forest" and "leaf_rows" in self.options:
            return self.options | {"leaf_rows": max(self.options["leaf_rows"], shape.rows // _MOST_LEAVES)}
        if self.model != "boosting":
            return self.options
        # A tree's time and size grow with the classes.
        if self.options.get("early_stopping", True):
            trees = max(_FEWEST_TREES, self.options["trees"] // max(1, shape.classes - 1))
            return self.options | {"trees": trees}
        trees = max(_FEWEST_TREES, self.options["trees"] * _MANY_CLASSES // max(_MANY_CLASSES, shape.classes))
        # More rows allow a higher learning rate. With several classes, CatBoost's steps are about half as long.
        rate = self.options["learning_rate"] * (shape.rows / _USUAL_ROWS) ** 0.4 * min(2, shape.outputs)
        rate *= self.options["trees"] / trees
        return self.options | {"trees": trees, "learning_rate": float(f"{min(rate, _FASTEST_RATE):.2g}")}


@dataclass(frozen=True)
class Planned:
    """An entry as it is to be tried on one table."""

    entry: PresetEntry
    cost: float
    keep: int | None = None  # the number of columns to screen the table down to; None keeps all


def entries_of(preset: Preset) -> list[PresetEntry]:
    """Return the entries of presets.yaml that belong to a preset."""
    lines = yaml.safe_load(resources.files(__package__).joinpath("presets.yaml").read_bytes())
    entries = [PresetEntry(**line) for line in lines]
    rank = get_args(Preset).index
    return [entry for entry in entries if rank(entry.since) <= rank(preset)]


def plan(entries: Sequence[PresetEntry], shape: Shape, allowed: float, may_narrow: bool) -> tuple[list[Planned], float]:
    """Return the entries that suit a table, in their order, and what is left to pay for the optional ones.

    The search tries each optional entry that it can still pay for. Required ones are paid here; shown ones are free.
    """
    if shape.has_many_rows:  # a network then costs less than further trees, and gains more from the rows
        entries = sorted(entries, key=lambda entry: entry.role == "optional" and entry.model != "mlp")
    planned = []
    left = allowed
    for entry in entries:
        max_cost = entry.share * allowed
        with_all_columns = Planned(entry, entry.cost(shape))
        if entry.role == "shown":
            suits = shape.classes >= entry.fewest_classes and (entry.takes_any_width or not shape.has_many_columns)
            if suits and with_all_columns.cost <= max_cost:
                planned.append(replace(with_all_columns, cost=0))
            continue
        # The information of a text or an image is spread over its whole vector, so linear models keep all of it.
        keeps_all = not may_narrow or (entry.takes_any_width and shape.has_vectors)
        chosen = with_all_columns if keeps_all else _narrowed(entry, shape, max_cost)
        if entry.role == "required":
            left -= chosen.cost
            chosen = replace(chosen, cost=0)
        planned.append(chosen)
    return planned, max(0, left)


def _narrowed(entry: PresetEntry, shape: Shape, max_cost: float) -> Planned:
    """Return an entry with as many columns as it can have for `max_cost`, or else with the fewest."""
    chosen = Planned(entry, entry.cost(shape))
    is_too_wide = shape.has_many_columns and not entry.takes_any_width
    screening = _SCREENING_SECONDS * shape.rows * shape.columns
    for keep in _NARROWED_WIDTHS:
        if (is_too_wide or chosen.cost > max_cost + screening) and 2 * keep <= shape.screenable:
            chosen = Planned(entry, entry.cost(shape.narrowed(keep)) + screening, keep)
            is_too_wide = False
    return chosen
