"""The classes of a problem, and the index of each label among them."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ptpattern.data.columns import DECIMAL
from ptpattern.errors import InputError, caution, listing, option, warn
from ptpattern.schema.amounts import are_consecutive
from ptpattern.schema.spellings import Spellings, spelling_key

MOST_CLASSES = 5_000
# Many distinct labels with decimals, such as the diagnosis 250.1, are classes only with this many rows each on average.
ROWS_OF_A_CODE = 20
_MOST_FRACTIONS = 30  # Up to this many distinct labels with decimals may be classes however they are spaced.


@dataclass(frozen=True, eq=False)
class Labels:
    """The classes in the order of `np.unique`, which scikit-learn relies on, and in the type that the user gave them.

    >>> labels = Labels.of(["10", "9", "10"])
    >>> labels.names, labels.encode(["10", "9", "8"])
    (('10', '9'), tensor([ 0,  1, -1]))
    """

    classes: np.ndarray  # (C,)

    @classmethod
    def of(cls, y: Any) -> Self:
        """Find the classes of a list, array, Series or tensor of labels."""
        return cls.with_indexes(y)[0]

    @classmethod
    def with_indexes(cls, y: Any) -> tuple[Self, Tensor]:
        """Return the `Labels` of y, and (N,) the index of each row's class."""
        codes, distinct = _factorized(_as_vector(y, warns=True))
        name = getattr(y, "name", None)
        what = f"the label {name!r}" if name else "y"
        if (codes < 0).any():
            raise InputError(f"{what} is missing (NaN) in row {codes.argmin()}. Label that row or leave it out.")
        classes = _typed(distinct, what)
        numbers = _as_numbers(classes)
        other_remedy = f"or choose another column with {option('target')}."
        is_categorical = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
        if numbers is not None and not is_categorical and _are_measurements(numbers, len(codes)):
            found = f"a measurement with {len(classes):,} values in {len(codes):,} rows"
            remedy = f"Cut it into classes, {other_remedy} If they are codes, name the column in {option('symbolic')}"
            remedy += " as the file is read, or give y the dtype category"
            raise InputError(f"Unknown label type: {what} is continuous, {found}. {remedy}.")
        mark = _tag_separator(list(map(_text, classes))) if numbers is None else None
        if mark:
            found = f"{what} holds several tags joined by {mark.strip()!r}, and a row can have only one class"
            remedy = f"Make a 0/1 column for each tag, as y.str.get_dummies({mark!r}) does, and train a model for each"
            raise InputError(f"{found}. {remedy}. If each combination is a class, join its tags by '+' instead.")
        if len(classes) < 2:
            found = f"only 1 class, {str(classes[0])!r}" if len(classes) else "no class"
            raise InputError(f"{what} has {found}. Add rows of another class, {other_remedy}")
        if len(classes) > MOST_CLASSES:
            found = f"{len(classes):,} classes, and the limit is {MOST_CLASSES:,}"
            raise InputError(f"{what} has {found}. Merge classes, {other_remedy}")
        labels = cls(np.sort(classes))
        return labels, labels._coded(codes, distinct)

    def __repr__(self) -> str:
        return f"Labels({listing(self.names)})"

    def __len__(self) -> int:
        return len(self.classes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Labels) and self.to_json() == other.to_json()

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(map(_text, self.classes))

    def warn_of_slips(self) -> None:
        """Warn of empty labels, and of labels that differ only in their spelling.

        This is for labels given in Python, as a file's reader tidies or refuses such labels. Single letters get no
        warning, since "a" and "A" may be two classes of an alphabet.
        """
        first_spellings: dict[str, str] = {}
        for name in self.names:
            if not name.strip():
                caution(f"y has the empty label {name!r}, which counts as a class. Leave out the rows with no label.")
                continue
            other = first_spellings.setdefault(canonical_form(name), name)
            if other != name and len(other + name) > 2:
                caution(f"y has {other!r} and {name!r}, which count as two classes. Spell them alike if they are one.")

    def encode(self, y: Any) -> Tensor:
        """Return (N,): the index of each label's class, or -1. A label is found by its value, or else by its text."""
        return self._coded(*_factorized(_as_vector(y)))

    def _coded(self, codes: np.ndarray, distinct: np.ndarray) -> Tensor:
        return torch.from_numpy(np.array([*self._indexes(distinct), -1], dtype=np.int64)[codes])

    def match(self, y: Any, source: str) -> Tensor:
        """Encode the labels of a test file. Refuse a label that seems to be a class spelt in another way."""
        codes, distinct = _factorized(_as_vector(y))
        indexes = self._indexes(distinct)
        new = [_text(label) for label, index in zip(distinct, indexes, strict=True) if index < 0]
        known = {canonical_form(name): name for name in self.names}
        pairs = [(label, known[canonical_form(label)]) for label in new if canonical_form(label) in known]
        if pairs:
            raise InputError(
                f"{source} has the label {pairs[0][0]!r} where training has {pairs[0][1]!r}. "
                f"Correct it, or pass {option('rename', pairs)}."
            )
        # A spreadsheet may have saved a label in another form, such as 007 as 7.
        resaved = dict(zip(new, map(Spellings(self.names).find, new), strict=True))
        indexes = [resaved.get(_text(label), index) for label, index in zip(distinct, indexes, strict=True)]
        new = [label for label in new if resaved[label] < 0]
        if len(new) == len(distinct):
            raise InputError(
                f"{source} has the labels {listing(new)}, which match none of the classes {listing(self.names)}. "
                f"Check {option('target')}, or pair each label with its class in {option('rename')}."
            )
        encoded = np.array([*indexes, -1], dtype=np.int64)[codes]
        if new:
            n_rows = int((encoded < 0).sum())
            noun = "rows" if n_rows > 1 else "row"
            caution(f"{source} has {n_rows:,} {noun} of a class that training never saw: {listing(new)}.")
        return torch.from_numpy(encoded)

    def _indexes(self, labels: np.ndarray) -> list[int]:
        known = {key: index for keys in (self.names, self.classes.tolist()) for index, key in enumerate(keys)}
        if self.classes.dtype.kind == "b":  # a file may spell them in any case
            known |= {spell(name): index for index, name in enumerate(self.names) for spell in (str.lower, str.upper)}
        values_and_texts = zip(labels.tolist(), map(_text, labels), strict=True)
        return [known.get(value, known.get(text, -1)) for value, text in values_and_texts]

    def to_json(self) -> dict[str, Any]:
        if isinstance(self.classes[0], bytes):  # Latin-1 has a letter for each byte
            texts = [label.decode("latin-1") for label in self.classes]
            return {"classes": texts, "dtype": self.classes.dtype.str, "bytes": True}
        classes = list(self.names) if self.classes.dtype.kind == "M" else self.classes.tolist()
        return {"classes": classes, "dtype": self.classes.dtype.str}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        classes = [text.encode("latin-1") for text in saved["classes"]] if saved.get("bytes") else saved["classes"]
        return cls(np.array(classes, dtype=saved["dtype"]))


def canonical_form(label: str) -> str:
    """Return the form in which labels are compared: without case, letter width or a final dot, and +1.0 as 1."""
    return re.sub(r"^\+?(-?\d+)(\.0*)?$", r"\1", spelling_key(label, "caseless"))


def _text(label: Any) -> str:
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def _as_vector(y: Any, warns: bool = False) -> np.ndarray | pd.Series:
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None. Pass a label for each row.")
    if isinstance(y, pd.Series):
        return y
    vector = y.numpy(force=True) if isinstance(y, Tensor) else np.asarray(y)
    if vector.dtype.kind == "U" and isinstance(y, list | tuple) and any(label != label for label in y):
        vector = np.array(y, dtype=object)  # numpy has spelt NaN as text
    if vector.ndim == 2 and vector.shape[1] == 1:
        if warns:
            from sklearn.exceptions import DataConversionWarning

            warn(DataConversionWarning("A column-vector y was passed when a 1d array was expected. Pass y.ravel()."))
        return vector[:, 0]
    if vector.ndim != 1:
        raise InputError(f"y should be a 1d array, but its shape is {vector.shape}. Pass one label for each row.")
    return vector


def _factorized(vector: np.ndarray | pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's position among the distinct labels, -1 for a missing value, and the distinct labels."""
    if vector.dtype.kind == "c":
        raise InputError("Complex data not supported. Pass whole numbers or text as labels.")
    try:
        codes, distinct = pd.factorize(vector)
    except TypeError as error:
        raise InputError(f"Unknown label type in y ({error}). Pass one number or text for each row.") from error
    return codes, np.asarray(distinct, dtype=vector.dtype if isinstance(vector, np.ndarray) else None)


def _typed(distinct: np.ndarray, what: str) -> np.ndarray:
    """Return labels as text or in a dtype of their own, which can be sorted and saved."""
    if distinct.dtype.kind != "O" or any(all(isinstance(label, kind) for label in distinct) for kind in (str, bytes)):
        return distinct
    if all(isinstance(label, int | float | np.number | np.bool_) for label in distinct):
        return np.array(distinct.tolist())
    kinds = sorted({type(label).__name__ for label in distinct})
    if len(kinds) > 1:
        raise InputError(f"Unknown label type: {what} mixes {listing(kinds)}. Make all labels text or all numbers.")
    return np.array([str(label) for label in distinct], dtype=object)


def _as_numbers(classes: np.ndarray) -> np.ndarray | None:
    if classes.dtype.kind == "f":
        return classes
    if classes.dtype.kind in "iu":
        return classes.astype(float)
    if classes.dtype.kind in "OU" and all(DECIMAL.fullmatch(str(label)) for label in classes):
        return np.array([float(str(label).replace(",", ".")) for label in classes])
    return None


def _tag_separator(names: list[str]) -> str | None:
    """Return the separator if the labels are sets of tags, such as 'drama; comedy', or else None.

    They are if the tags of some combination are also classes by themselves, or if a few tags occur both first and
    later. Neither is true of 'Yes' and 'Yes, often', of 'red, small' and 'blue, large', or of the bands '(0, 5]' and
    '(5, 9]'.
    """
    for separator in ";|,":
        lists = [[tag.strip() for tag in name.split(separator) if tag.strip()] for name in names]
        alone = {tags[0] for tags in lists if len(tags) == 1}
        several = [tags for tags in lists if len(set(tags)) > 1]
        firsts = {tags[0] for tags in several}
        others = {tag for tags in several for tag in tags[1:]}
        if any(alone.issuperset(tags) for tags in several) or (firsts & others and len(firsts | others) < len(names)):
            is_spaced = any(f"{separator} " in name for name in names)
            return f"{separator} " if is_spaced else separator
    return None


def _are_measurements(numbers: np.ndarray, n_rows: int) -> bool:
    """Say whether the distinct numeric labels of `n_rows` rows look like a continuous target, and not like classes."""
    n_distinct = len(numbers)
    if np.isinf(numbers).any():
        return True
    if (numbers != numbers.round()).any():
        if n_distinct <= _MOST_FRACTIONS:
            return n_distinct * 2 > n_rows
        step = next((10.0**-places for places in (1, 2, 3) if np.allclose(numbers, numbers.round(places), 1e-7)), 0)
        return not step or n_distinct * ROWS_OF_A_CODE > n_rows or are_consecutive(np.sort(numbers), step)
    # Whole numbers that leave no value out, such as 0 to 99, are taken as the numbers of classes.
    return n_distinct > 20 and n_distinct * 2 > n_rows and np.ptp(numbers) >= n_distinct
