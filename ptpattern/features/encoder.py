"""Steps from images, sound or text to vectors. They see no label, so a table is encoded once for all folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from ptpattern.data import Dataset
from ptpattern.errors import note
from ptpattern.features.feature import Feature
from ptpattern.kernels.moments import Marginals
from ptpattern.kernels.relevance import class_means_differ
from ptpattern.media import files
from ptpattern.runtime import CPU, Stream, progress_bar

_VARIANCE = 32.0  # of a whole vector, at which a penalty of 1 suits a linear model
_JUDGED = 4096  # rows
_FEWEST_JUDGED = 100  # rows
_LARGEST_REMEMBERED = 4096  # numbers of a vector


class Encoder(Feature):
    """Turns the cells of one column, texts or the paths of files, into vectors.

    A subclass implements `reads`, `settle` and `vectors`. The schema calls these, and `VectorScale` follows.
    """

    counts_terms: ClassVar[bool] = False  # whether its numbers are counts, to be weighted by TF-IDF

    def reads(self, kind: str) -> bool:
        raise NotImplementedError

    def settle(self, cells: Sequence[str], kind: str, rows: int) -> Self:
        """Set `shape_`, and whatever else some cells of a column of so many rows decide."""
        raise NotImplementedError

    def vectors(self, cells: Sequence[str], device: torch.device, progress: bool) -> np.ndarray:
        """Return (N, width) in float32."""
        raise NotImplementedError

    def dataset(self, cells: Sequence[str]) -> torch.utils.data.Dataset:
        """Return the cells as a torch Dataset, which encodes each when it is read."""
        return _Encoded(self, cells)

    def _of_each_file(
        self, paths: Sequence[str], progress: bool, read: Callable[..., Any], *options: Any
    ) -> np.ndarray:
        """Return a vector for each file. Only one file is decoded at a time."""
        vectors = np.empty((len(paths), np.prod(self.shape_)), np.float32)
        vector_of = _remembered if vectors.shape[1] <= _LARGEST_REMEMBERED else _vector_of
        with progress_bar("reading", len(paths), progress) as show:
            for row, path in enumerate(paths):
                vectors[row] = vector_of(read, path, files.version(path) if files.exists(path) else None, *options)
                show(row + 1, "")
        return vectors


def _vector_of(read: Callable[..., Any], path: str, version: Any, *options: Any) -> np.ndarray:
    return read(files.read_bytes(path), path, *options).astype(np.float32).ravel()


_remembered = lru_cache(8192)(_vector_of)  # a run meets its files again, for the test and the report


@dataclass
class _Encoded(torch.utils.data.Dataset):
    encoder: Encoder
    cells: Sequence[str]

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, position: int) -> np.ndarray:
        return self.encoder.vectors([self.cells[position]], CPU, False).reshape(self.encoder.shape_)


class VectorScale(Feature, name="vector_scale"):
    """Centres an encoder's vector, and gives all its numbers one unit, which keeps its geometry.

    A missing value is the centre.

    Args:
        idf: first weigh counts by their inverse document frequency, and scale each row to length 1.
        if_telling: make it all zeros unless the classes' means differ, so that it does not drown other columns.
    """

    idf: bool = False
    if_telling: bool = False

    takes = "numbers"
    takes_gaps = True
    affine = False

    def _fit(self, data: Dataset) -> None:
        data = data.cached()  # for the three passes
        if self.idf:
            documents = data.total(lambda rows: (rows.x > 0).sum(0))
            self.idf_ = (((1 + len(data)) / (1 + documents)).log() + 1).float()
        moments = data.total(lambda rows: Marginals.of(self._weighted(rows.x), rows.weight))
        total = moments.variance[0].sum()
        self.origin_ = moments.mean[0].float()
        self.gain_ = torch.where(total > 0, _VARIANCE / total, 1).sqrt().float()
        if self.if_telling and len(data.classes) > 1 and len(data) >= _FEWEST_JUDGED:
            rows = data.sample(_JUDGED)
            if not class_means_differ(
                self._map(rows.x), rows.y, len(data.classes), data.run.generator(Stream.SHUFFLED_LABELS)
            ):
                name = data.columns.names[0].rpartition("=")[0]
                note(f"column {name!r} tells nothing of the class, so it has no weight.")
                self.gain_ = torch.zeros_like(self.gain_)

    def _weighted(self, x: Tensor) -> Tensor:
        return torch.nn.functional.normalize(x * self.idf_) if self.idf else x

    def _map(self, x: Tensor) -> Tensor:
        return torch.where(x.isnan(), 0, (self._weighted(x) - self.origin_) * self.gain_)
