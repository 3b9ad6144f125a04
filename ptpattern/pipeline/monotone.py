"""The option `monotone`: columns in which a higher value must never make a given class less likely."""

from collections.abc import Mapping
from typing import Any

from ptpattern.base import Estimator
from ptpattern.data import Columns, find_column, find_name
from ptpattern.errors import InputError
from ptpattern.features import Feature
from ptpattern.schema import Labels, Schema


def read_monotone(given: Any, schema: Schema, labels: Labels) -> dict[str, int]:
    """Return the user's option as a sign for each column name: 1 if it favours the second class, and else -1."""
    if not isinstance(given, Mapping):
        raise InputError(f"monotone={given!r} is not possible. Give each column its class, as in {{'Income': 'good'}}.")
    if len(labels) != 2:
        raise InputError(f"monotone is for two classes, and there are {len(labels)}. Merge classes, or leave it out.")
    signs = {}
    for column, favoured in given.items():
        field = schema.fields[find_column(column, [field.name for field in schema.fields], "monotone")]
        if field.role not in ("number", "date"):
            found = "has no order, as it holds no numbers" if field.used else f"is left out: {field.why}"
            raise InputError(f"monotone names the column {field.name!r}, which {found}. Name a column of numbers.")
        signs[field.name] = 1 if find_name(favoured, labels.names, "monotone") else -1
    return signs


def require_holding(model: Estimator) -> None:
    """Raise unless the model can obey monotone constraints."""
    if not model.holds_monotone:
        raise InputError(f"{model.key()} cannot hold monotone. Choose logistic, additive or boosting.")


def require_order_kept(step: Feature, inputs: Columns, monotone: Mapping[str, int]) -> None:
    """Refuse a fitted step that has mixed a constrained column with others, or may have reversed its order."""
    if not monotone or step.keeps_order:
        return
    taken = {inputs.names[position] for position in step.choose(inputs)}
    for name in monotone:
        if name in taken:
            remedy = "Leave the step out, or name the other columns in its option columns."
            raise InputError(f"monotone cannot hold for {name!r} through the step {step.key()}. {remedy}")
