"""Reading the label column of a file."""

import re
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa

from ptpattern.errors import option
from ptpattern.io.formats.request import ReadRequest
from ptpattern.schema.cells import Column, factorized, text_of
from ptpattern.schema.error_cells import without_errors
from ptpattern.schema.labels import MOST_CLASSES, canonical_form


class LabelReader:
    """Reads the labels of one file, block by block, and refuses two spellings of one class."""

    def __init__(self, request: ReadRequest) -> None:
        self.request = request
        self.rename = {unicodedata.normalize("NFC", pair[0]): pair[1] for pair in request.options.rename}
        self.spellings: dict[str, str] = {}

    def read(self, column: Column) -> pd.Series:
        """Return the labels as text. Only an empty cell, ? or a spreadsheet's error is a missing value."""
        distinct, codes = factorized(without_errors([column], {})[0].values)
        labels = [text and self._meant(text) for text in text_of(distinct, ["?"]).to_pylist()]
        if self.request.labelled and len(labels) + len(self.spellings) <= 2 * MOST_CLASSES:
            self._check(labels, codes, column)
        return pa.array(labels, pa.string()).take(codes).to_pandas().rename(column.name)

    def _meant(self, text: str) -> str:
        """Return the label that a cell stands for, after the option `rename`."""
        if re.fullmatch(r"[-+]?\d\.\d{6,}[eE][-+]\d\d\d?", text) and float(text).is_integer():
            text = str(int(float(text)))  # A matrix that is saved as text has labels such as 1.000000e+00.
        text = text.replace("\N{NO-BREAK SPACE}", " ")
        return self.rename.get(text, text)

    def _check(self, labels: list[str | None], codes: np.ndarray, column: Column) -> None:
        """Refuse two spellings of one label, unless the option `rename` names one of them."""
        pairs = []
        for label in filter(None, labels):
            first = self.spellings.setdefault(canonical_form(label), label)
            if first != label and not (label in self.rename or first in self.rename):
                pairs.append((label, first))
        # Many pairs of single letters are an alphabet in upper and lower case.
        is_alphabet = len(pairs) >= 10 and all(len(label) == 1 for label, _ in pairs)
        if pairs and not is_alphabet:
            label, first = pairs[0]
            merged = option("rename", [*self.rename.items(), *pairs])
            apart = option("rename", [*self.rename.items(), *((label, label) for label, _ in pairs)])
            offer = f"{merged} to merge them, or {apart} to keep them apart"
            position = int((codes == labels.index(label)).argmax())
            raise column.refusal(position, f"the label {label!r} is nearly the label {first!r}", offer)
