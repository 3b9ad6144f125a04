"""What a plot takes as its first argument. The result of a search stands for its winner."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast, get_args

from pandas import DataFrame

from ptpattern.base import Estimator
from ptpattern.errors import InputError
from ptpattern.estimators import Classifier, Clusterer
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.monitoring.checkup import Checkup
from ptpattern.selection.comparison import Comparison
from ptpattern.selection.hyperparameters import Selection

Plot = TypeVar("Plot", bound=Callable[..., Any])

_IN_WORDS = {
    Evaluation: "the result of cross_validate, compare or select_order",
    Classifier: "a fitted Classifier",
    Clusterer: "a fitted Clusterer",
    Estimator: "a bare model",
    Comparison: "the result of compare",
    Selection: "the result of select_order",
    Checkup: "the result of evaluate",
    DataFrame: "a table",
}


def takes_results(plot: Plot) -> Plot:
    """Let a plot of a classifier, or of its validation, take a search's result in its place.

    A first argument that does not match the plot's annotation is refused.
    """
    signature = inspect.signature(plot)
    first = next(iter(signature.parameters.values()))
    kinds = get_args(first.annotation) or (first.annotation,)

    @wraps(plot)
    def checked(*arguments: Any, **options: Any) -> Any:
        bound = signature.bind(*arguments, **options)
        given = bound.arguments[first.name]
        if isinstance(given, Comparison | Selection) and Evaluation in kinds:
            given = (given.choice if isinstance(given, Comparison) else given.winner).evaluation
        elif isinstance(given, Comparison | Selection) and Classifier in kinds:
            given = given.best
        if not isinstance(given, kinds):
            takes = " or ".join(_IN_WORDS[kind] for kind in kinds)
            found = f"plot.{plot.__name__} takes {takes}, and not this {type(given).__name__}"
            raise InputError(f"{found}. See help(pp.plot.{plot.__name__}).")
        bound.arguments[first.name] = given
        return plot(*bound.args, **bound.kwargs)

    return cast(Plot, checked)
