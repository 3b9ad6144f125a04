"""The steps before a model: the user's own, and those that are inserted because the data or the model need them."""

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
_MOST_WITHOUT_LABELS = 1000  # the most categories to one-hot encode, where no labels allow target statistics


def _category_counts(columns: Columns, wanted: Sequence[object] | None) -> dict[str, int]:
    chosen = range(len(columns)) if wanted is None else named(wanted, columns, "columns")
    return {columns.names[i]: len(columns.symbols[i]) for i in chosen if columns.symbols[i]}


def _width(columns: Columns) -> int:
    """Return about how many columns there are once the categories are numbers."""
    return sum(min(len(categories), _WIDEST_ONE_HOT) or 1 for categories in columns.symbols)


def needs_imputed_categories(model: Estimator) -> bool:
    """Say whether a model needs missing categories filled in.

    Under a nonlinear generative model, one-hot columns that are all zeros would lie infinitely far from every class.
    """
    return getattr(model, "generative", False) and not getattr(model, "linear", False) and model.preparation != "raw"


def fit_steps(
    steps: Sequence[Feature] | None, model: Estimator, data: Dataset, has_all_rows: bool = True
) -> tuple[list[Feature], Dataset]:
    """Return fitted clones of the steps, or of the model's default steps, and the data as the model will see it.

    `has_all_rows` is False for the first batch of `partial_fit`. One batch cannot show which values are far from the
    rest, so it gets no `FarValues` step.
    """
    model.check()
    if not isinstance(steps, list | tuple | None) or not all(isinstance(step, Feature) for step in steps or ()):
        raise InputError(f"features={steps!r} is not a list of steps. Write, for example, [pp.Standardize()].")
    screens = [step for step in steps or () if isinstance(step, Screen)]
    if steps and screens:  # a screen follows the default steps, and does not replace them
        steps = [step for step in steps if step not in screens] or None
    fitted: list[Feature] = []
    input_columns = data.columns
    data = data.keyed_by(steps, model, data.monotone)
    if data.monotone:
        require_holding(model)
    has_own_steps = len(encoders_among(steps)) < len(steps or ())
    if (
        model.reads_items
        and (data.source or input_columns.is_large_array)
        and not (has_own_steps or data.has_missing())
    ):
        return [], data
    data = data.stacked()
    numeric_names = input_columns.take(input_columns.plain_numbers).names
    far_values = _default_far_values(steps, model, input_columns) if has_all_rows else None
    if far_values:
        data = far_values.learn_and_map(data)
    far_columns = data.columns.names[len(input_columns) :]
    if far_values and not far_values.idle_:
        fitted.append(far_values)
    steps, vectors_to_scale = _own_or_default_steps(
        steps, model, input_columns, len(data), [*numeric_names, *far_columns]
    )

    def add(step: Feature) -> None:
        nonlocal data
        if isinstance(step, OneHot) and needs_imputed_categories(model):
            step.impute = True
        inputs = data.columns
        data = step.learn_and_map(data)
        require_order_kept(step, inputs, data.monotone)
        fitted.append(step)

    def make_numeric(wanted: Sequence[object] | None, embeds: bool = False) -> None:
        """Impute numbers, and encode the `wanted` categorical columns. With `embeds`, wide ones keep their codes."""
        # Imputation is added even if training has no missing value, since later rows may have some.
        if data.columns.numbers and not any(isinstance(step, FillGaps) and step.columns is None for step in fitted):
            add(FillGaps(indicators=model.marks_gaps and not steps))
        category_counts = _category_counts(data.columns, wanted)
        wide = [name for name, size in category_counts.items() if size > _WIDEST_ONE_HOT]
        if wide and len(data.classes) > 1:
            # A linear model gets no crossed columns, which keeps its weights readable.
            pairs = 0 if getattr(model, "linear", False) else TargetEncode.pairs
            if not embeds:
                add(TargetEncode(pairs=pairs, above=_WIDEST_ONE_HOT, columns=wanted and list(category_counts)))
            category_counts = {name: size for name, size in category_counts.items() if name not in wide}
        if category_counts:
            most = _MOST_WITHOUT_LABELS if max(category_counts.values()) > _MOST_WITHOUT_LABELS else None
            add(OneHot(most, columns=list(category_counts) if wanted is not None or (embeds and wide) else None))

    for name, encoder in vectors_to_scale:
        size = math.prod(encoder.shape_)
        add(VectorScale(encoder.counts_terms, if_telling=size < len(input_columns), columns=[name]))
        if model.inverts_covariance and len(data) < size and not has_own_steps:
            add(RowSpan(columns=[name]))
    for step in [*steps, *screens]:
        step.check()
        if step.takes == "mixed":
            make_numeric(step.columns)
        add(clone(step))
    if model.preparation != "raw":
        make_numeric(wanted=None, embeds=model.embeds_symbols)
    if input_columns.shape and data.columns.names == input_columns.names:
        data = replace(data, columns=replace(data.columns, shape=input_columns.shape, layout=input_columns.layout))
    if far_columns:
        far_columns = tuple(name for name in far_columns if name in data.columns.names)
        data = replace(data, columns=replace(data.columns, of_far_values=far_columns))
    return fitted, data


def _default_far_values(steps: Sequence[Feature] | None, model: Estimator, columns: Columns) -> FarValues | None:
    """Return the step that treats far values, unless the user has chosen the steps, or the model needs none."""
    if not (are_usual(steps) and model.tames_far_values) or (model.takes_shape and columns.shape):
        return None
    return FarValues(adds_columns=model.takes_added_columns)


def are_usual(steps: Sequence[Feature] | None) -> bool:
    """Say whether the model's default steps apply. They do if the user gave no steps, or only encoders."""
    return steps is None or 0 < len(steps) == len(encoders_among(steps))


def _own_or_default_steps(
    steps: Sequence[Feature] | None, model: Estimator, columns: Columns, n_rows: int, numeric_names: list[str]
) -> tuple[list[Feature], Sequence[tuple[str, Encoder]]]:
    """Return the steps to fit, and the encoded columns whose vectors are to be scaled.

    The steps are the user's own or the default ones. Encoders are left out, as the schema has run them already.
    """
    for step in encoders_among(steps):
        if not any(repr(step) == repr(encoder) for _, encoder in columns.encoders):
            raise InputError(f"{step!r} must be among the classifier's own features, and have a column to itself.")
    own = [step for step in steps or () if not isinstance(step, Encoder)]
    if not own and (model.preparation == "raw" or (model.takes_shape and columns.shape)):
        return [], ()
    if not are_usual(steps) or not model.wants_standardized(n_rows, _width(columns)):
        return own, columns.encoders
    if not columns.encoders:
        return [Standardize()], ()
    return [Standardize(columns=numeric_names)] if numeric_names else [], columns.encoders
