"""A forest of extremely randomised trees, grown by scikit-learn."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ptpattern.data import Dataset
from ptpattern.data.hashing import row_hashes
from ptpattern.kernels.rounding import rounded
from ptpattern.kernels.trees import leaf_sums
from ptpattern.kernels.votes import FLOOR, SMOOTHING, vote_floor
from ptpattern.models.model import Grid
from ptpattern.models.stand_ins import StandIns, spread_out
from ptpattern.models.trees import Trees, for_library
from ptpattern.options import Count, Fraction, Share
from ptpattern.runtime import Stream, require_memory

_ROWS_FOR_LARGER_LEAVES = 10_000
_MOST_LEAVES = 5000
_NODE_BYTES = 100  # while a forest grows and is copied
_SHARE_BYTES = 16  # of each class in each node
_LIGHT_BITS = 5  # the significant bits that `lighten` leaves in a leaf's shares


class Forest(Trees, name="forest"):
    """The mean of the class shares in the leaves of deep trees, whose thresholds are random (Geurts et al., 2006).

    Args:
        trees: their number.
        column_share: the share of the columns that each node tries, with one random threshold for each.
        leaf_rows: about the rows of a leaf: a node with fewer than 3 leaf_rows - 1 is not divided. By default 1.
            From 10,000 rows, or where some rows weigh over twice what others do, it is 5 or a 5,000th of the rows.
        smoothing: a class gets at least this part of one tree's vote, times its share of the training rows. With 0,
            a class that is in none of a row's leaves is ruled out.
    """

    trees: Count = 100
    column_share: Share = 0.4
    leaf_rows: Count | None = None
    smoothing: Fraction = SMOOTHING

    @property
    def grows_with_rows(self) -> bool:
        return True

    def _fit(self, data: Dataset) -> None:
        what = f"a forest of {self.trees:,} trees for {len(data):,} rows and {len(data.classes):,} classes"
        require_memory(self.growing_bytes(data), what, "Lower trees, or raise leaf_rows.")
        forest, stand_ins = self.grown(data)
        self._store_trees([grown.tree_ for grown in forest.estimators_], stand_ins, data.run.device)
        self.floor_ = vote_floor(self.smoothing, self.trees, data.counts)

    def growing_bytes(self, data: Dataset) -> float:
        nodes = 2 * len(data) / self._leaf_rows(len(data), is_weighted=False)
        return self.trees * nodes * (_NODE_BYTES + _SHARE_BYTES * len(data.classes)) + super().growing_bytes(data)

    def _leaf_rows(self, n_rows: int, is_weighted: bool) -> int:
        if self.leaf_rows:
            return self.leaf_rows
        if n_rows < _ROWS_FOR_LARGER_LEAVES and not is_weighted:
            return 1
        return max(5, n_rows // _MOST_LEAVES)

    def grown(self, data: Dataset) -> tuple[Any, StandIns]:
        """Return scikit-learn's own forest, and the stand-ins that it takes."""
        from sklearn.ensemble import ExtraTreesClassifier

        rows = for_library(data.whole("forest"))
        stand_ins = StandIns.of(rows.x, spread_out)
        is_weighted = rows.weights.max() > 2 * rows.weights.min()  # leaves of one row would ignore the weights
        forest = ExtraTreesClassifier(
            n_estimators=self.trees,
            max_features=max(1, round(self.column_share * data.width)),
            # With min_samples_leaf, one random threshold in a column's tail would end a branch, even at the root.
            min_samples_split=3 * self._leaf_rows(len(rows), bool(is_weighted)) - 1,
            random_state=data.run.library_seed(Stream.TREES),
            n_jobs=torch.get_num_threads(),
        )
        weight = None if rows.weight is None else rows.weight.numpy()
        forest.fit(stand_ins(rows.x), rows.y.numpy(), weight)
        return forest, stand_ins

    def _store_trees(self, trees: list[Any], stand_ins: StandIns, device: torch.device) -> None:
        """Lay the trees' nodes end to end, in the form that `leaf_sums` takes. Leaves with equal shares share a row."""
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        column = np.concatenate([tree.feature for tree in trees]).astype(np.int32)
        right = np.concatenate([tree.children_right + root for tree, root in zip(trees, roots, strict=True)])
        threshold = np.concatenate([tree.threshold for tree in trees])
        leaf = np.flatnonzero(column < 0)
        inner = np.flatnonzero(column >= 0)
        threshold[inner] = stand_ins.thresholds(column[inner], threshold[inner])
        shares = np.concatenate([tree.value[tree.feature < 0, 0] for tree in trees])
        _, first, leaf_row = np.unique(row_hashes(shares), return_index=True, return_inverse=True)
        column[leaf] = ~leaf_row
        right[leaf] = leaf
        threshold[leaf] = -np.inf
        arrays = roots, column, threshold, right.astype(np.int32), shares[first]
        self.roots_, self.column_, self.threshold_, self.right_, self.leaves_ = (
            torch.from_numpy(array).to(device) for array in arrays
        )
        self.depth_ = max(int(tree.max_depth) for tree in trees)

    def scores(self, x: Tensor) -> Tensor:
        nodes = self.column_, self.threshold_, self.right_
        add_up = vars(self).get("traced_sums", leaf_sums)  # ONNX export substitutes its own function
        votes = add_up(self._compared(x), self.roots_, *nodes, self.leaves_, self.depth_)
        log_shares = (votes / len(self.roots_) + FLOOR).log()
        return log_shares.maximum(self.floor_) if self.has("floor_") else log_shares  # older files have no floor

    def lighten(self) -> None:
        self.leaves_ = rounded(self.leaves_, _LIGHT_BITS)

    def grid(self, data: Dataset) -> Grid:
        return {"leaf_rows": [20, 5, 1]}

    def flexibility(self) -> tuple[float, ...]:
        return -(self.leaf_rows or 1), self.column_share
