"""Columns that name the entity of a row, such as a patient with several visits. They are found by their names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ptpattern.schema.arrays import as_rows
from ptpattern.schema.roles import IDENTIFIER_NAME

_STUDIED = "patient|participant|respondent"
_OTHERS = (
    "u?subj|subject|speaker|donor|person|individual|customer|client|user|member|student|employee|writer"
    "|animal|mouse|rat|household"
)
_ID_SUFFIX = r"[\W_]?(id|no|nr|nbr|num|number|code|key|name|#)\.?"
# Names that can only mean an individual. "subject" may be Maths, and "employee_num" the size of a firm.
_UNMISTAKABLE = re.compile(rf"(?i)mrn|pt_?id|({_STUDIED})([\W_]?(id|no|nr|nbr|name|#)\.?)?|({_OTHERS})[\W_]?id")
_OF_INDIVIDUALS = re.compile(rf"(?i)({_STUDIED}|{_OTHERS})({_ID_SUFFIX})?")
_OF_OTHER_ENTITIES = re.compile(rf"{IDENTIFIER_NAME.pattern}|(?i:.+[\W_](nbr|no|nr|key)|.+#|([persu]|study|case)id)")
_FEWEST_ENTITIES = 10  # Fewer distinct values are categories, not entities.
_LEAST_REPEATED_SHARE = 0.02  # Repeats in a smaller share of the rows are mistakes in a column of identifiers.


@dataclass(frozen=True)
class Entities:
    """A column, or a level of a frame's index, with values that several rows share."""

    name: str
    codes: np.ndarray  # (N,), from 0
    are_individuals: bool  # whether they are surely individuals, so that the model will be used on other ones

    def __len__(self) -> int:
        return int(self.codes.max()) + 1

    def lie_within(self, other: "Entities") -> bool:
        """Say whether each of these entities has all its rows in a single entity of `other`."""
        return len(np.unique(self.codes * len(other) + other.codes)) == len(self)


def repeated_entities(X: Any, names: Sequence[str], among: Sequence[str]) -> list[Entities]:
    """Return the columns in `among`, and the named levels of a frame's index, that may name repeated entities.

    `names` are the names of all columns of X.
    """
    levels = X.index.names if isinstance(X, pd.DataFrame) else []
    found = []
    columns = set(names)
    for name in [*among, *(level for level in levels if isinstance(level, str) and level not in columns)]:
        is_level = name not in columns
        # An index is no feature, so no feature is lost if it is wrongly taken to name individuals.
        are_individuals = bool(_UNMISTAKABLE.fullmatch(name) or (is_level and _OF_INDIVIDUALS.fullmatch(name)))
        if not (are_individuals or _OF_INDIVIDUALS.fullmatch(name) or _OF_OTHER_ENTITIES.fullmatch(name)):
            continue
        if is_level:
            codes = _codes(X.index.get_level_values(levels.index(name)))
        else:
            codes = _codes(pd.DataFrame(as_rows(X)).iloc[:, names.index(name)])
        if codes is not None:
            found.append(Entities(name, codes, are_individuals))
    return found


def _codes(cells: pd.Series | pd.Index) -> np.ndarray | None:
    """Return each row's entity from 0, or None if the values are too few, hardly repeat, or are measurements."""
    tidy = cells.map(lambda cell: cell.strip() if isinstance(cell, str) else cell) if cells.dtype.kind == "O" else cells
    codes, values = pd.factorize(tidy)
    is_missing = codes < 0
    repeats = np.count_nonzero(~is_missing) - len(values)
    is_measured = values.dtype.kind == "f" and (values != values.round()).any()
    if len(values) < _FEWEST_ENTITIES or repeats < _LEAST_REPEATED_SHARE * len(codes) or is_measured:
        return None
    codes[is_missing] = len(values) + np.arange(is_missing.sum())  # a row with no entity stands alone
    return codes
