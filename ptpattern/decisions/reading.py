"""Priors and costs, from any of the forms in which users give them."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ptpattern.data import find_name, positional_classes
from ptpattern.errors import InputError, listing, note, option


def _number(value: Any, what: str) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{what} is {value!r}, which is not a finite number. Correct it.")
    return number


def _listed(value: Any) -> list[Any] | None:
    """Return a list, tuple, array or tensor as a list, and None for anything else."""
    if isinstance(value, np.ndarray | Tensor):
        return value.tolist()
    return list(value) if isinstance(value, list | tuple) else None


def read_priors(given: Any, classes: Sequence[str]) -> Tensor | None:
    """Return the option `priors` as (C,) shares that add up to 1, or None to keep the shares of training."""
    if given is None or (isinstance(given, str) and given == "counts"):
        return None
    if isinstance(given, str) and given == "uniform":
        given = dict.fromkeys(classes, 1 / len(classes))
    items = list(given.items()) if isinstance(given, Mapping | pd.Series) else _listed(given)
    if items is None:
        raise InputError(f"{option('priors', given)} is not possible. Give counts, uniform, estimate or each class's.")
    # Unless the items are (class, prior) pairs, they are bare numbers in the order of the classes.
    if not all(len(_listed(item) or ()) == 2 for item in items):
        if len(items) != len(classes):
            raise InputError(f"{option('priors')} has {len(items)} numbers. Give one for each of {listing(classes)}.")
        items = list(zip(positional_classes(classes, option("priors")), items, strict=True))
    shares = {find_name(name, classes, option("priors")): _number(p, f"the prior of {name!r}") for name, p in items}
    lacking = [name for index, name in enumerate(classes) if index not in shares]
    if lacking:
        raise InputError(f"{option('priors')} has no prior for {listing(lacking)}. Give one for each class.")
    negative = [classes[index] for index, share in shares.items() if share < 0]
    if negative:
        raise InputError(f"the prior of {listing(negative)} is negative. Priors are shares from 0 to 1.")
    total = sum(shares.values())
    if len(items) > len(classes) or not total:
        raise InputError(f"{option('priors')} names a class twice, or all priors are 0. Give each class its share.")
    if abs(total - 1) > 1e-3:
        note(f"the priors add up to {total:g}, so they are scaled to add up to 1.")
    return torch.tensor([shares[index] / total for index in range(len(classes))], dtype=torch.float64, device="cpu")


def read_costs(given: Any, classes: Sequence[str]) -> Tensor:
    """Return the option `costs` as a (C, C) matrix, true class by decided class. An error not named costs 1."""
    costs = 1 - torch.eye(len(classes), dtype=torch.float64, device="cpu")
    for true, decided, cost in _cost_entries(given, classes):
        place = find_name(true, classes, option("costs")), find_name(decided, classes, option("costs"))
        costs[place] = _number(cost, f"in {option('costs')}, the cost of calling {true!r} {decided!r}")
    return costs


def _cost_entries(given: Any, classes: Sequence[str]) -> list[Sequence[Any]]:
    """Return (true class, decided class, cost) from any of the forms that costs may take."""
    if isinstance(given, str | os.PathLike):
        given = _costs_in_file(given)
    if isinstance(given, pd.DataFrame):
        given = {name: row.to_dict() for name, row in given.iterrows()}
    if isinstance(given, Mapping) and all(isinstance(row, Mapping) for row in given.values()):
        return [(true, decided, cost) for true, row in given.items() for decided, cost in row.items()]
    rows = [_listed(row) or [] for row in _listed(given) or [[]]]
    n_classes = len(classes)
    widths = {len(row) for row in rows}
    is_square = len(rows) == n_classes and widths == {n_classes}
    is_matrix = is_square and not any(isinstance(v, str) for row in rows for v in row)
    are_triples = widths <= {3} and all(isinstance(v, str | bool) or str(v) in classes for row in rows for v in row[:2])
    if is_matrix and are_triples and any(rows[i][i] for i in range(n_classes)):
        raise InputError(f"{option('costs')} could be a matrix or [true, decided, cost] entries. Quote the classes.")
    if is_matrix:
        classes = positional_classes(classes, option("costs"))
        return [(classes[i], classes[j], rows[i][j]) for i in range(n_classes) for j in range(n_classes)]
    if widths <= {3}:
        return list(rows)
    found = f"is ragged: its rows have {listing(map(len, rows))} entries" if len(widths) > 1 else "has another form"
    raise InputError(
        f"{option('costs')} {found}. Give a {n_classes} x {n_classes} matrix, {{true: {{decided: cost}}}}, "
        "[[true, decided, cost], ...] or a CSV file."
    )


def _costs_in_file(path: str | os.PathLike[str]) -> Any:
    """Read a matrix with the decided classes above and the true ones beside it, or rows of true, decided, cost."""
    as_text = {"header": None, "dtype": str, "na_filter": False, "encoding": "utf-8-sig"}
    try:
        cells = pd.read_csv(path, sep=None, engine="python", **as_text)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {option('costs')} from {path}: {error}") from None
    header, *rows = cells.fillna("").map(str.strip).to_numpy().tolist()
    if len(header) == 3 and header[2].lower() == "cost":
        return rows
    return {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows if any(row)} or None
