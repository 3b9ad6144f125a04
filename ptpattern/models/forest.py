"""A forest of extremely randomised trees, grown by scikit-learn."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ptpattern.data import Dataset
from ptpattern.data.hashing import row_hashes
from ptpattern.kernels.trees import leaf_sums
from ptpattern.kernels.votes import FLOOR
from ptpattern.models.model import Grid
from ptpattern.models.trees import Trees, for_library, side_by_side
from ptpattern.options import Count, Share

_ROWS_FOR_LARGER_LEAVES, _MOST_LEAVES = 10_000, 5000


class Forest(Trees, name="forest"):
    """The mean of the class shares in the leaves of deep trees, whose thresholds are random (Geurts et al., 2006).

    Args:
        trees: their number.
        column_share: of the columns, each of which is tried with one random threshold at each node.
        leaf_rows: the fewest rows of a leaf. By default 1. From 10,000 rows, or where some rows weigh over twice
            what others do, it is 5 or a 5,000th of the rows.
    """

    trees: Count = 100
    column_share: Share = 0.4
    leaf_rows: Count | None = None

    learn_each = side_by_side

    def _fit(self, data: Dataset) -> None:
        self._take([grown.tree_ for grown in self.grown(data).estimators_], data.run.device)

    def grown(self, data: Dataset) -> Any:
        """Return scikit-learn's own forest of the narrowed rows."""
        from sklearn.ensemble import ExtraTreesClassifier

        rows = for_library(self._standardized(data).whole("forest"))
        is_weighted = rows.weights.max() > 2 * rows.weights.min()  # which a leaf of one row would not show
        usual_leaf = 1 if len(rows) < _ROWS_FOR_LARGER_LEAVES and not is_weighted else max(5, len(rows) // _MOST_LEAVES)
        forest = ExtraTreesClassifier(
            self.trees,
            max_features=max(1, round(self.column_share * data.width)),
            min_samples_leaf=self.leaf_rows or usual_leaf,
            random_state=data.run.library_seed(15),
            n_jobs=self._threads,
        )
        return forest.fit(rows.x.numpy(), rows.y.numpy(), None if rows.weight is None else rows.weight.numpy())

    def _take(self, trees: list[Any], device: torch.device) -> None:
        """Lay the trees' nodes end to end, in the form that `leaf_sums` takes. Leaves with equal shares share a row."""
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        column = np.concatenate([tree.feature for tree in trees]).astype(np.int32)
        right = np.concatenate([tree.children_right + root for tree, root in zip(trees, roots, strict=True)])
        threshold = _rounded_down(np.concatenate([tree.threshold for tree in trees]))
        leaf = np.flatnonzero(column < 0)
        shares = np.concatenate([tree.value[tree.feature < 0, 0] for tree in trees])
        _, first, row = np.unique(row_hashes(shares), return_index=True, return_inverse=True)
        column[leaf], right[leaf], threshold[leaf] = ~row, leaf, -np.inf
        arrays = roots, column, threshold, right.astype(np.int32), shares[first]
        self.roots_, self.column_, self.threshold_, self.right_, self.leaves_ = (
            torch.from_numpy(array).to(device) for array in arrays
        )
        self.depth_ = max(int(tree.max_depth) for tree in trees)

    def scores(self, x: Tensor) -> Tensor:
        nodes = self.column_, self.threshold_, self.right_
        votes = leaf_sums(self.narrowed(x), self.roots_, *nodes, self.leaves_, self.depth_)
        return (votes / len(self.roots_) + FLOOR).log()

    def grid(self, data: Dataset) -> Grid:
        return {"leaf_rows": [20, 5, 1]}

    def flexibility(self) -> tuple[float, ...]:
        return -(self.leaf_rows or 1), self.column_share


def _rounded_down(thresholds: np.ndarray) -> np.ndarray:
    """Return float32 thresholds that every float32 value is on the same side of."""
    rounded = thresholds.astype(np.float32)
    return np.where(rounded > thresholds, np.nextafter(rounded, np.float32(-np.inf)), rounded)
