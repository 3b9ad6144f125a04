"""From a grid of hyperparameters to a classifier for each combination."""

import itertools
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from sklearn.base import clone

from ptpattern.errors import InputError, option, suggest
from ptpattern.estimators import Classifier
from ptpattern.features import ENCODERS

# A grid cannot vary these options, since the table is encoded and put on its device only once.
_SHARED_OPTIONS = ("keep", "drop", "symbolic", "text", "device", "trainer")


class Setting(NamedTuple):
    """A point of a grid, and the classifier that has it."""

    params: dict[str, Any]
    classifier: Classifier


def combinations(classifier: Classifier, grid: Any) -> list[Setting]:
    """Return each combination, with a clone that has it. A name is the model's option, or else the classifier's."""
    if not isinstance(grid, Mapping):
        raise InputError(f"{option('grid', grid)} is not possible. Give auto, or a list of values for each option.")
    keys = [_parameter(classifier, name) for name in grid]
    settings = []
    for values in itertools.product(*itertools.starmap(_values, grid.items())):
        changed = clone(classifier).set_params(**dict(zip(keys, values, strict=True)))
        settings.append(Setting(dict(zip(grid, values, strict=True)), changed))
    return settings


def _parameter(classifier: Classifier, name: Any) -> str:
    """Return the `set_params` key of a name in a grid. Raise if it is unknown, or cannot be varied."""
    known = classifier.get_params()
    path = str(name).replace(".", "__")
    key = f"model__{path}" if f"model__{path}" in known else path
    if key not in known:
        options = [each.removeprefix("model__") for each in known if "__" in each]
        unknown = f"{option('grid')} names {name!r}, which is not an option of {classifier.chosen_model().key()}"
        raise InputError(f"{unknown}. {suggest(name, options)}")
    if key in _SHARED_OPTIONS or re.match(rf"features__({'|'.join(ENCODERS)})(_\d+)?__", key):
        reason = f"{option('grid')} cannot vary {name!r}, which all candidates share"
        raise InputError(f"{reason}. Validate each value on its own, as a sweep (-m) or GridSearchCV does.")
    return key


def _values(name: Any, given: Any) -> list[Any]:
    listed = given.tolist() if hasattr(given, "tolist") else given
    values = list(listed) if isinstance(listed, list | tuple | range) else [listed]
    if not values:
        raise InputError(f"{option('grid')} has no value for {name!r}. Give some.")
    return values
