"""Encoders, which turn images, sound or text into vectors, and the step that scales those vectors.

An `Encoder` sees no label, so a table is encoded once for all folds. `VectorScale` may look at the labels, and is
fitted in each fold like any other step.
"""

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

_TOTAL_VARIANCE = 32.0  # the total variance of a scaled vector, at which a penalty of 1 suits a linear model
# The most and the fewest rows on which `VectorScale` tests whether the classes' means differ.
_MOST_TESTED_ROWS = 4096
_FEWEST_TESTED_ROWS = 100
_LONGEST_CACHED = 4096  # longer vectors are not cached in memory


class Encoder(Feature):
    """Turns the cells of one column, texts or the paths of files, into vectors.

    An encoder is listed in `features` like a step, but it is run by the schema, before all steps. So it does not follow
    `Feature`'s `_fit` and `_map`: a subclass implements `reads`, `settle` and `vectors` instead. In the pipeline,
    `VectorScale` then scales the vectors.
    """

    counts_terms: ClassVar[bool] = False  # whether its numbers are counts, to be weighted by TF-IDF

    def reads(self, kind: str) -> bool:
        """Say whether the encoder can read a column of this kind: "image", "sound" or "text"."""
        raise NotImplementedError

    def settle(self, cells: Sequence[str], kind: str, rows: int) -> Self:
        """Fit the encoder to a sample of a column's cells, and return it. `rows` is the length of the whole column.

        This sets `shape_`, the shape of one cell's output, and anything else that depends on the data.
        """
        raise NotImplementedError

    def vectors(self, cells: Sequence[str], device: torch.device, progress: bool) -> np.ndarray:
        """Return the cells' vectors as (N, width) in float32, where width is the product of `shape_`."""
        raise NotImplementedError

    def dataset(self, cells: Sequence[str]) -> torch.utils.data.Dataset:
        """Return the cells as a torch Dataset, which encodes each when it is read."""
        return _EncodedCells(self, cells)

    def _of_each_file(
        self, paths: Sequence[str], progress: bool, read: Callable[..., Any], *options: Any
    ) -> np.ndarray:
        """Return `read(content, path, *options)` of each file, flattened. Only one file is decoded at a time."""
        vectors = np.empty((len(paths), np.prod(self.shape_)), np.float32)
        vector_of = _cached_vector_of if vectors.shape[1] <= _LONGEST_CACHED else _vector_of
        with progress_bar("reading", len(paths), progress) as show:
            for row, path in enumerate(paths):
                vectors[row] = vector_of(read, path, files.version(path) if files.exists(path) else None, *options)
                show(row + 1, "")
        return vectors


def _vector_of(read: Callable[..., Any], path: str, version: Any, *options: Any) -> np.ndarray:
    """Return a file's vector. `version` is only a cache key, so that a file that has changed is read again."""
    return read(files.read_bytes(path), path, *options).astype(np.float32).ravel()


_cached_vector_of = lru_cache(8192)(_vector_of)  # a run reads its files again, for the test and the report


@dataclass
class _EncodedCells(torch.utils.data.Dataset):
    encoder: Encoder
    cells: Sequence[str]

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, position: int) -> np.ndarray:
        return self.encoder.vectors([self.cells[position]], CPU, False).reshape(self.encoder.shape_)  # no progress bar


class VectorScale(Feature, name="vector_scale"):
    """Centres an encoder's vector, and scales all its numbers by one factor, which keeps its geometry.

    A missing value becomes the mean.

    Args:
        idf: first weigh counts by their inverse document frequency, and scale each row to length 1.
        if_telling: keep the vector only if it is informative, which is when the classes' means differ. Otherwise it
            becomes all zeros, so that it does not drown other columns.
    """

    idf: bool = False
    if_telling: bool = False

    takes = "numbers"
    takes_gaps = True
    affine = False

    def _fit(self, data: Dataset) -> None:
        data = data.cached()  # for the three passes
        if self.idf:
            document_counts = data.total(lambda rows: (rows.x > 0).sum(0))
            self.idf_ = (((1 + len(data)) / (1 + document_counts)).log() + 1).float()
        moments = data.total(lambda rows: Marginals.of(self._weighted(rows.x), rows.weight))
        total_variance = moments.variance[0].sum()
        self.origin_ = moments.mean[0].float()
        self.gain_ = torch.where(total_variance > 0, _TOTAL_VARIANCE / total_variance, 1).sqrt().float()
        if self.if_telling and len(data.classes) > 1 and len(data) >= _FEWEST_TESTED_ROWS:
            rows = data.sample(_MOST_TESTED_ROWS)
            generator = data.run.generator(Stream.SHUFFLED_LABELS)
            if not class_means_differ(self._map(rows.x), rows.y, len(data.classes), generator):
                name = data.columns.names[0].rpartition("=")[0]
                note(f"column {name!r} tells nothing of the class, so it has no weight.")
                self.gain_ = torch.zeros_like(self.gain_)

    def _weighted(self, x: Tensor) -> Tensor:
        return torch.nn.functional.normalize(x * self.idf_) if self.idf else x

    def _map(self, x: Tensor) -> Tensor:
        return torch.where(x.isnan(), 0, (self._weighted(x) - self.origin_) * self.gain_)
