"""The steps before a model: the user's, with those that the data and the model need put in."""

import math
from collections.abc import Sequence
from dataclasses import replace

from sklearn.base import clone

from ptpattern.base import Estimator
from ptpattern.data import Columns, Dataset
from ptpattern.errors import InputError
from ptpattern.features import Encoder, Feature, FillGaps, OneHot, Standardize, TargetEncode
from ptpattern.features.encoder import VectorScale
from ptpattern.features.far_values import FarValues
from ptpattern.features.feature import named
from ptpattern.features.projections import RowSpan
from ptpattern.features.screening import Screen
from ptpattern.pipeline.encoders import encoders_among
from ptpattern.pipeline.monotone import require_holding, require_order_kept

_WIDEST_ONE_HOT = 100  # categories; a column with more gets target statistics
_MOST_WITHOUT_LABELS = 1000


def _category_counts(columns: Columns, wanted: Sequence[object] | None) -> dict[str, int]:
    chosen = range(len(columns)) if wanted is None else named(wanted, columns, "columns")
    return {columns.names[i]: len(columns.symbols[i]) for i in chosen if columns.symbols[i]}


def _width(columns: Columns) -> int:
    """Return about how many columns there are once the categories are numbers."""
    return sum(min(len(categories), _WIDEST_ONE_HOT) or 1 for categories in columns.symbols)


def needs_imputed_categories(model: Estimator) -> bool:
    """Say whether a model needs missing categories filled in.

    To a curved density, a category's columns that are all zeros would lie infinitely far from every class.
    """
    return getattr(model, "generative", False) and not getattr(model, "linear", False) and model.preparation != "raw"


def fit_steps(
    steps: Sequence[Feature] | None, model: Estimator, data: Dataset, has_all_rows: bool = True
) -> tuple[list[Feature], Dataset]:
    """Return fitted clones of the steps, or of the model's usual ones, and the data as the model will see it.

    A first batch, which is not all rows, cannot say what will be far from the others.
    """
    model.check()
    if not isinstance(steps, list | tuple | None) or not all(isinstance(step, Feature) for step in steps or ()):
        raise InputError(f"features={steps!r} is not a list of steps. Write, for example, [pp.Standardize()].")
    screens = [step for step in steps or () if isinstance(step, Screen)]
    if steps and screens:  # a screen follows the usual steps, and does not replace them
        steps = [step for step in steps if step not in screens] or None
    fitted: list[Feature] = []
    given = data.columns
    data = data.keyed_by(steps, model, data.monotone)
    if data.monotone:
        require_holding(model)
    steps_are_own = len(encoders_among(steps)) < len(steps or ())
    if model.reads_items and (data.source or given.is_large_array) and not (steps_are_own or data.has_missing()):
        return [], data
    data = data.stacked()
    numbers = given.take(given.plain_numbers).names
    far_values = _usual_far_values(steps, model, given) if has_all_rows else None
    if far_values:
        data = far_values.learn_and_map(data)
    far_columns = data.columns.names[len(given) :]
    if far_values and not far_values.idle_:
        fitted.append(far_values)
    steps, scaled = _own_or_usual(steps, model, given, len(data), [*numbers, *far_columns])

    def add(step: Feature) -> None:
        nonlocal data
        if isinstance(step, OneHot) and needs_imputed_categories(model):
            step.impute = True
        inputs = data.columns
        data = step.learn_and_map(data)
        require_order_kept(step, inputs, data.monotone)
        fitted.append(step)

    def make_numeric(wanted: Sequence[object] | None, embeds: bool = False) -> None:
        # Values may first be missing at prediction, so that is provided for even if training has all.
        if data.columns.numbers and not any(isinstance(step, FillGaps) and step.columns is None for step in fitted):
            add(FillGaps(indicators=model.marks_gaps and not steps))
        sizes = _category_counts(data.columns, wanted)
        wide = [name for name, size in sizes.items() if size > _WIDEST_ONE_HOT]
        if wide and len(data.classes) > 1:
            pairs = 0 if getattr(model, "linear", False) else TargetEncode.pairs  # which keeps its weights readable
            if not embeds:
                add(TargetEncode(pairs=pairs, above=_WIDEST_ONE_HOT, columns=wanted and list(sizes)))
            sizes = {name: size for name, size in sizes.items() if name not in wide}
        if sizes:
            most = _MOST_WITHOUT_LABELS if max(sizes.values()) > _MOST_WITHOUT_LABELS else None
            add(OneHot(most, columns=list(sizes) if wanted is not None or (embeds and wide) else None))

    for name, encoder in scaled:
        size = math.prod(encoder.shape_)
        add(VectorScale(encoder.counts_terms, if_telling=size < len(given), columns=[name]))
        if model.inverts_covariance and len(data) < size and not steps_are_own:
            add(RowSpan(columns=[name]))
    for step in [*steps, *screens]:
        step.check()
        if step.takes == "mixed":
            make_numeric(step.columns)
        add(clone(step))
    if model.preparation != "raw":
        make_numeric(None, model.embeds_symbols)
    if given.shape and data.columns.names == given.names:
        data = replace(data, columns=replace(data.columns, shape=given.shape, layout=given.layout))
    if far_columns:
        far_columns = tuple(name for name in far_columns if name in data.columns.names)
        data = replace(data, columns=replace(data.columns, of_far_values=far_columns))
    return fitted, data


def _usual_far_values(steps: Sequence[Feature] | None, model: Estimator, columns: Columns) -> FarValues | None:
    """Return the step that tames far values, unless the user has chosen the steps, or the model needs none."""
    if not (are_usual(steps) and model.tames_far_values) or (model.takes_shape and columns.shape):
        return None
    return FarValues(adds_columns=model.takes_added_columns)


def are_usual(steps: Sequence[Feature] | None) -> bool:
    """Say whether the user has left the steps to the model. Encoders alone do not replace them."""
    return steps is None or 0 < len(steps) == len(encoders_among(steps))


def _own_or_usual(
    steps: Sequence[Feature] | None, model: Estimator, columns: Columns, rows: int, numbers: list[str]
) -> tuple[list[Feature], Sequence[tuple[str, Encoder]]]:
    """Return the steps but for the encoders, whose work the schema has done, and the vectors that are to be scaled."""
    for step in encoders_among(steps):
        if not any(repr(step) == repr(encoder) for _, encoder in columns.encoders):
            raise InputError(f"{step!r} must be among the classifier's own features, and have a column to itself.")
    own = [step for step in steps or () if not isinstance(step, Encoder)]
    if not own and (model.preparation == "raw" or (model.takes_shape and columns.shape)):
        return [], ()
    if not are_usual(steps) or not model.wants_standardized(rows, _width(columns)):
        return own, columns.encoders
    if not columns.encoders:
        return [Standardize()], ()
    return [Standardize(columns=numbers)] if numbers else [], columns.encoders
