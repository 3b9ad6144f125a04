"""A pretrained network as an encoder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch

from ptpattern.errors import InputError
from ptpattern.features.encoder import Encoder
from ptpattern.features.pretrained import Pretrained, Recipe, pretrained, revision_of
from ptpattern.features.vector_cache import VectorCache, digest
from ptpattern.media.files import read_bytes
from ptpattern.media.images import WHITEST, decoded_image, white_of
from ptpattern.options import Count
from ptpattern.runtime import CPU, progress_bar

_RECIPE_VERSION = 3  # raise this when the way of making vectors changes, which empties the cache


class Embed(Encoder, name="embed"):
    """The vector that a pretrained network gives an image, a recording or a text. The network is not trained.

    Args:
        name: a model's name on Hugging Face, or its folder.
        revision: a branch, tag or commit. The fit records the commit, and predictions always use that.
        batch_size: rows that the network takes at once.
    """

    name: str | Path | None = None
    revision: str | None = None
    batch_size: Count = 32

    def _name(self) -> str:
        if not self.name:
            raise InputError("embed needs the name of a pretrained model, such as facebook/dinov2-small.")
        return str(self.name)

    def reads(self, kind: str) -> bool:
        return pretrained(self._name(), revision_of(self._name(), self.revision), kind).reads()

    def settle(self, cells: Sequence[str], kind: str, rows: int) -> Self:
        self.revision_ = revision_of(self._name(), self.revision)
        self.kind_ = kind
        is_folder = self.revision_.startswith("sha256:")
        self.place_ = str(Path(self._name()).expanduser().resolve()) if is_folder else self._name()
        if kind == "text":
            self.files_ = pretrained(self._name(), self.revision_, kind).files()
        if kind == "image":
            self.white_ = max(white_of(decoded_image(read_bytes(path), path)) for path in cells)
        self.recipe_ = _RECIPE_VERSION
        self.shape_ = [self.vectors(cells[:1], CPU, progress=False).shape[1]]
        return self

    def _location(self) -> str:
        """Return the network's name on the hub, or its folder.

        A folder is looked for at its absolute path in training, `place_`, and then at `name`, which may be relative.
        """
        if not self.revision_.startswith("sha256:"):
            return self.place_
        for place in (self.place_, self._name()):
            if Path(place).expanduser().is_dir() and revision_of(place, None) == self.revision_:
                return place
        raise InputError(f"the encoder's folder {self.place_} is missing, or has changed since training. Put it back.")

    def _network(self) -> Pretrained:
        """Return the pretrained network. A model file without a `recipe_` keeps the vectors that it was trained on."""
        learnt = self.learnt()
        place = self._location()
        files = Pretrained(place, self.revision_, self.kind_, Recipe()).files() if learnt.get("files_") else {}
        if not learnt.get("files_", {}).items() <= files.items():
            raise InputError(f"the encoder {self.place_} has other settings than in training. Put its files back.")
        recipe = Recipe(self.has("recipe_"), tuple(files.items()), learnt.get("white_", WHITEST))
        return pretrained(place, self.revision_, self.kind_, recipe)

    def vectors(self, cells: Sequence[str], device: torch.device, progress: bool) -> np.ndarray:
        network = self._network()
        keys = [digest(cell.encode() if self.kind_ == "text" else read_bytes(cell)) for cell in cells]
        cache = VectorCache(f"{self.revision_} {self.kind_} {_RECIPE_VERSION} {network.recipe}")
        by_key = cache.get(set(keys))
        uncached = {key: cell for key, cell in zip(keys, cells, strict=True) if key not in by_key}
        order = sorted(uncached, key=lambda key: len(uncached[key]))  # texts of similar length need less padding
        with progress_bar("embedding", len(order), progress and len(order) > self.batch_size) as show:
            for start in range(0, len(order), self.batch_size):
                batch = order[start : start + self.batch_size]
                # Without the copy, a view would keep all the hidden states in memory.
                vectors = network.vectors([uncached[key] for key in batch], device).copy()
                cache.put(batch, vectors)
                by_key.update(zip(batch, vectors, strict=True))
                show(start + len(batch), f"{start + len(batch):,} of {len(order):,}")
        return np.stack([by_key[key] for key in keys])
