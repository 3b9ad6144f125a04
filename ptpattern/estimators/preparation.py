"""The steps before a model: the user's, with those that the data and the model need put in."""

from collections.abc import Sequence

from sklearn.base import clone

from ptpattern.core import Columns, Component, Dataset
from ptpattern.errors import InputError
from ptpattern.features import Feature, FillGaps, OneHot, Standardize, TargetEncode
from ptpattern.features.feature import named

_WIDEST_ONE_HOT = 100  # symbols; a column with more gets target statistics
_MOST_WITHOUT_LABELS = 1000


def _symbol_counts(columns: Columns, wanted: Sequence[object] | None) -> dict[str, int]:
    chosen = range(len(columns)) if wanted is None else named(wanted, columns, "columns")
    return {columns.names[i]: len(columns.symbols[i]) for i in chosen if columns.symbols[i]}


def fit_steps(steps: Sequence[Feature] | None, model: Component, data: Dataset) -> tuple[list[Feature], Dataset]:
    """Return fitted clones of the steps, or of the model's usual ones, and the data as the model will see it."""
    model.check()
    if steps is None:
        steps = [Standardize()] if model.preparation == "standardized" else []
    if not isinstance(steps, list | tuple) or not all(isinstance(step, Feature) for step in steps):
        raise InputError(f"features={steps!r} is not a list of steps. Write, for example, [pp.Standardize()].")
    fitted: list[Feature] = []

    def add(step: Feature) -> None:
        nonlocal data
        data = step.learn_and_map(data)
        fitted.append(step)

    def make_numeric(wanted: Sequence[object] | None, embeds: bool = False) -> None:
        # Values may first be missing at prediction, so that is provided for even if training has all.
        if data.columns.numbers and not any(isinstance(step, FillGaps) and step.columns is None for step in fitted):
            add(FillGaps(indicators=model.marks_gaps and not steps))
        sizes = _symbol_counts(data.columns, wanted)
        wide = [name for name, size in sizes.items() if size > _WIDEST_ONE_HOT]
        if wide and len(data.classes) > 1:
            pairs = 0 if getattr(model, "linear", False) else TargetEncode.pairs  # which keeps its weights readable
            if not embeds:
                add(TargetEncode(pairs=pairs, above=_WIDEST_ONE_HOT, columns=wanted and list(sizes)))
            sizes = {name: size for name, size in sizes.items() if name not in wide}
        if sizes:
            most = _MOST_WITHOUT_LABELS if max(sizes.values()) > _MOST_WITHOUT_LABELS else None
            add(OneHot(most, columns=list(sizes) if wanted is not None or (embeds and wide) else None))

    for step in steps:
        step.check()
        if step.takes == "mixed":
            make_numeric(step.columns)
        add(clone(step))
    if model.preparation != "raw":
        make_numeric(None, model.embeds_symbols)
    return fitted, data
