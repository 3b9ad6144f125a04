"""A preset's list for one table. Each entry has a cost that the table's shape gives, so the clock decides nothing.

Costs are in seconds of one core of the machine on which benchmarks/presets.py fitted them, for five folds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import resources
from typing import Any, Literal, Self, get_args

import yaml

from ptpattern.estimators import Classifier
from ptpattern.models import Additive
from ptpattern.models.input_embedding import sorted_sample
from ptpattern.pipeline.encoded_table import EncodedTable
from ptpattern.pipeline.pipeline import Pipeline

Preset = Literal["quick", "balanced", "thorough"]
# A leaderboard has a shown entry, such as a classifier of the lectures, if that costs no more than its share.
Role = Literal["required", "optional", "shown"]

_ALLOWED = {"quick": 0.5, "balanced": 1.0, "thorough": 4.0}  # times the allowance of balanced
_LEAST_ALLOWANCE = 10.0
_TIMES_CATBOOST = 2.3
_WIDE = 600  # columns
_WHEN_WIDE = 0.7  # of the allowance, as reading, summing up and saving so many columns take the rest
_NARROWED = (300, 100, 40)  # columns
_ANY_WIDTH = ("lda", "least_squares", "fisher", "logistic", "naive_bayes")
_MANY_CLASSES = 10
_SCREENING = 3e-7  # for each cell
_USUAL_ROWS = 3000  # for which a list gives the learning rate of a fixed number of trees
_FASTEST_RATE = 0.3
_FEWEST_TREES = 100
_MOST_LEAVES = 10_000  # of a forest's tree, so that its file stays small even if it wins alone
_SAMPLED = 500  # rows
_FEW_VALUES = 20


@dataclass(frozen=True)
class Shape:
    """The sizes of a table, from which the cost of a fit is estimated."""

    rows: int
    columns: int  # as a model sees them, once categories and texts are numbers
    continuous: int  # those of `columns` that have many values, and so many bins or ramps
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
        _, values = sorted_sample(prepared, _SAMPLED)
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
        """The scores that a model learns. Two classes need only one."""
        return 1 if self.classes <= 2 else self.classes

    @property
    def has_many_columns(self) -> bool:
        """Whether the columns are too many for the rows, and beyond those on which most costs were fitted."""
        return self.columns > max(_WIDE, self.rows / 2)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The rows, the columns, the lesser of those two, the continuous columns, and the outputs."""
        return self.rows, self.columns, min(self.rows, self.columns), self.continuous, self.outputs

    def narrowed(self, keep: int) -> Self:
        columns = self.columns - self.screenable + keep
        return replace(self, columns=columns, continuous=min(self.continuous, columns), screenable=keep)


def allowance(preset: Preset, shape: Shape) -> float:
    """Return what a preset may spend. On a large table it follows a low estimate of default CatBoost's time."""
    of_a_row = shape.outputs * (1e-4 + 1.5e-6 * shape.fields) + 9e-5 * shape.categorical
    of_bins = 0.012 * shape.outputs * min(shape.fields, 256)
    allowed = _ALLOWED[preset] * max(_LEAST_ALLOWANCE, _TIMES_CATBOOST * (shape.rows * of_a_row + of_bins))
    return _WHEN_WIDE * allowed if shape.has_many_columns else allowed


@dataclass(frozen=True)
class PresetEntry:
    """A line of presets.yaml."""

    model: str
    options: Any  # or "auto", for the model's own grid
    seconds: Sequence[Sequence[float]] = ()  # terms, each a factor and the powers of `Shape.sizes`
    since: Preset = "quick"  # the first preset that has it
    role: Role = "optional"
    share: float = 0.3  # of the allowance. At a higher cost an entry gets fewer columns, or is not shown.
    fewest_classes: int = 1

    @property
    def takes_any_width(self) -> bool:
        return self.model in _ANY_WIDTH

    def cost(self, shape: Shape) -> float:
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
        # More rows bear more boosting. With several classes, CatBoost's steps are about half as long.
        rate = self.options["learning_rate"] * (shape.rows / _USUAL_ROWS) ** 0.4 * min(2, shape.outputs)
        rate *= self.options["trees"] / trees
        return self.options | {"trees": trees, "learning_rate": float(f"{min(rate, _FASTEST_RATE):.2g}")}


@dataclass(frozen=True)
class Planned:
    """An entry as it is to be tried on one table."""

    entry: PresetEntry
    cost: float
    keep: int | None = None  # columns, where it cannot have all


def entries_of(preset: Preset) -> list[PresetEntry]:
    lines = yaml.safe_load(resources.files(__package__).joinpath("presets.yaml").read_bytes())
    entries = [PresetEntry(**line) for line in lines]
    rank = get_args(Preset).index
    return [entry for entry in entries if rank(entry.since) <= rank(preset)]


def plan(entries: Sequence[PresetEntry], shape: Shape, allowed: float, may_narrow: bool) -> tuple[list[Planned], float]:
    """Return the entries that suit a table, in their order, and what is left to pay for the optional ones.

    The search takes each of those that it can still pay for. A required one is paid for here; a shown one is free.
    """
    planned = []
    left = allowed
    for entry in entries:
        most = entry.share * allowed
        whole = Planned(entry, entry.cost(shape))
        if entry.role == "shown":
            suits = shape.classes >= entry.fewest_classes and (entry.takes_any_width or not shape.has_many_columns)
            if suits and whole.cost <= most:
                planned.append(replace(whole, cost=0))
            continue
        # What a text or an image tells is spread over its whole vector, so the linear models keep all of that.
        keeps_all = not may_narrow or (entry.takes_any_width and shape.has_vectors)
        form = whole if keeps_all else _narrowed(entry, shape, most)
        if entry.role == "required":
            left -= form.cost
            form = replace(form, cost=0)
        planned.append(form)
    return planned, max(0, left)


def _narrowed(entry: PresetEntry, shape: Shape, most: float) -> Planned:
    """Return an entry with as many columns as it can have for a cost of `most`, or else with the fewest."""
    form = Planned(entry, entry.cost(shape))
    is_too_wide = shape.has_many_columns and not entry.takes_any_width
    screening = _SCREENING * shape.rows * shape.columns
    for keep in _NARROWED:
        if (is_too_wide or form.cost > most + screening) and 2 * keep <= shape.screenable:
            form = Planned(entry, entry.cost(shape.narrowed(keep)) + screening, keep)
            is_too_wide = False
    return form
