"""Columns that name the entity of a row, such as a patient with several visits."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ptpattern.schema.arrays import as_rows
from ptpattern.schema.roles import IDENTIFIER_NAME

_STUDIED = "patient|u?subj|subject|participant|respondent|speaker|donor"
_OTHERS = "person|individual|customer|client|user|member|student|employee|writer|animal|mouse|rat|household"
_KEY = r"[\W_]?(id|no|nr|nbr|num|number|code|key|name|#)\.?"
_NAMES_INDIVIDUALS = re.compile(rf"(?i)mrn|pt_?id|({_STUDIED})({_KEY})?|({_OTHERS}){_KEY}")
_MAY_NAME_ENTITIES = re.compile(
    rf"{IDENTIFIER_NAME.pattern}|(?i:{_OTHERS}|.+[\W_](nbr|no|nr|key)|.+#|([persu]|study|case)id)"
)
_FEWEST = 10  # entities; fewer are the categories of a column
_REPEATED = 0.02  # of the rows; fewer are slips in a column of identifiers
_AGREEMENT = 0.5


def repeated_entity(X: Any, names: Sequence[str], among: Sequence[str], y: np.ndarray) -> tuple[str, np.ndarray] | None:
    """Return the column `among` some that names the fewest, and so the largest, repeated entities, and their numbers.

    A column that is named for individuals does so. Any other identifier, such as a shop's, does only if rows that
    share it mostly share their class. The named levels of a frame's index count as columns.
    """
    levels = X.index.names if isinstance(X, pd.DataFrame) else []
    found = []
    for name in [*among, *(level for level in levels if isinstance(level, str) and level not in names)]:
        names_individuals = _NAMES_INDIVIDUALS.fullmatch(name)
        if not (names_individuals or _MAY_NAME_ENTITIES.fullmatch(name)):
            continue
        if name in names:
            codes, values = _numbered(pd.DataFrame(as_rows(X)).iloc[:, names.index(name)])
        else:
            codes, values = _numbered(X.index.get_level_values(levels.index(name)))
            if np.array_equal(codes, pd.factorize(y)[0]):  # the task is to tell these individuals apart
                continue
        if len(values) < _FEWEST or (codes >= 0).sum() - len(values) < _REPEATED * len(y):
            continue
        codes[codes < 0] = len(values) + np.arange((codes < 0).sum())  # a row with no entity stands alone
        is_measured = values.dtype.kind == "f" and (values != values.round()).any()
        if not is_measured and (names_individuals or _agreement(codes, y) >= _AGREEMENT):
            found.append((name, codes))
    return min(found, key=lambda each: each[1].max(), default=None)


def _numbered(cells: pd.Series | pd.Index) -> tuple[np.ndarray, pd.Index]:
    """As `pd.factorize`, without the spaces round a text."""
    tidy = cells.map(lambda cell: cell.strip() if isinstance(cell, str) else cell) if cells.dtype.kind == "O" else cells
    return pd.factorize(tidy)


def _agreement(entity: np.ndarray, y: np.ndarray) -> float:
    """Return how far a row and the next of its entity share their class: 0 by chance, and 1 always (Cohen's kappa)."""
    order = np.lexsort((np.random.default_rng(0).random(len(y)), entity))
    is_pair = np.diff(entity[order]) == 0
    by_chance = 1 - np.square(np.bincount(y) / len(y)).sum()
    return 1 - (np.diff(y[order])[is_pair] != 0).mean() / max(by_chance, 1e-12)
