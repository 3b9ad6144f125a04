"""Gradient-boosted trees, grown by CatBoost."""

import json
import math
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ptpattern.data import Columns, Dataset, Rows
from ptpattern.errors import InputError
from ptpattern.kernels.rounding import rounded
from ptpattern.kernels.trees import symmetric_sums
from ptpattern.models.crosses import Crosses
from ptpattern.models.input_embedding import sorted_sample
from ptpattern.models.model import Grid
from ptpattern.models.stand_ins import StandIns, in_bins
from ptpattern.models.trees import Trees, for_library
from ptpattern.options import Count, NonNegative, Positive, Share, Whole
from ptpattern.runtime import Stream, require_memory
from ptpattern.runtime.process import ONE_AT_A_TIME, keeping_signal_errors
from ptpattern.training.inner_split import InnerSplit

_PATIENCE = 4  # divided by the learning rate, it gives the trees that may follow the best one
_FEWEST_COLUMNS = 4
_DEEPEST = 16
_MOST_BINS = 65_535
_LEAST_HELD_OUT_TO_REFIT = 0.05  # as a share of the rows; a large table holds out less
_BUCKET_BYTES = 44  # of CatBoost's sums, for one bin of one column, in one leaf and for one class
_MOST_CACHED = 1536  # leaves times classes. From here on, CatBoost keeps the sums of only one column for each thread.
_LEAF_BYTES = 64  # for one class, in the library, its JSON and the tensor
_FEW_ROWS_PER_LEAF = 64  # for each class; with fewer, `_with_third_values` speeds CatBoost up
_LIGHT_BITS = 6  # the significant bits that `lighten` leaves in a leaf


class Boosting(Trees, name="boosting"):
    """A sum of small trees, each of which is fitted to what the earlier ones got wrong.

    The trees are symmetric: all nodes of a level make the same split.

    Args:
        trees: the most trees.
        depth: the levels of each tree.
        learning_rate: the share of each tree's correction that is taken.
        column_share: the share of the columns that is drawn for each split; but on average at least four columns.
        bins: the most thresholds of a column.
        l2: the penalty on the leaves.
        early_stopping: hold out a tenth of the rows to find how many trees are best.
        refit: then start again on all rows, with 15 % more trees than that, unless there are over 80,000 rows.
        crossed: for this many of the most important numeric columns, add the sum, difference and ratio of each pair.
    """

    trees: Count = 2000
    depth: Count = 5
    learning_rate: Positive = 0.08
    column_share: Share = 0.5
    bins: Count = 128
    l2: NonNegative = 3.0
    early_stopping: bool = True
    refit: bool = True
    crossed: Whole = 0

    holds_monotone = True

    def check(self) -> None:
        super().check()
        if self.depth > _DEEPEST or self.bins > _MOST_BINS or self.learning_rate > 1 or not self.column_share:
            limits = f"up to {_MOST_BINS:,} bins, a depth up to {_DEEPEST}, a learning_rate up to 1 and some columns"
            raise InputError(f"boosting takes {limits}. Check those.")

    def _fit(self, data: Dataset) -> None:
        what = f"boosting on {len(data):,} rows of {data.width:,} columns and {len(data.classes):,} classes"
        require_memory(self.growing_bytes(data), what, "Lower depth, bins or trees, or use fewer columns.")
        booster, stand_ins = self.grown(data)
        self._store_trees(booster, stand_ins, data)

    def growing_bytes(self, data: Dataset) -> float:
        leaves = 2**self.depth * _outputs(data)
        _, n_distinct = sorted_sample(data)
        bins = n_distinct.clamp(max=self.bins + 1)
        buckets = bins.sum() if leaves < _MOST_CACHED else bins.max() * torch.get_num_threads()
        return leaves * (_BUCKET_BYTES * int(buckets) + _LEAF_BYTES * self.trees) + super().growing_bytes(data)

    def grown(self, data: Dataset) -> tuple[Any, StandIns]:
        """Return CatBoost's own model, or None if there is nothing to tell apart, and the stand-ins that it takes."""
        data = data.through(Tensor.double)
        if self.crossed:
            self.crosses_ = Crosses(self.crossed).learn(data)
            added = Columns.numeric([""] * self.crosses_.added)
            data = data.through(self.crosses_, data.columns + added)
        stand_ins = StandIns.of(data.whole("boosting").x, partial(in_bins, self.bins))
        binned = data.through(lambda x: torch.from_numpy(stand_ins(x)).to(x.device)).cached()
        return self._stopped_early(binned, stand_ins.varying), stand_ins

    def _stopped_early(self, data: Dataset, n_varying: int) -> Any:
        """Return CatBoost's model with the best number of trees. `n_varying` counts the non-constant columns."""
        split = InnerSplit(data, 0 if self.early_stopping else None)
        kept = split.kept().whole("boosting")
        held = split.held_out()
        if len(data.classes) < 2 or (kept.x == kept.x[0]).all():
            return None
        # CatBoost draws each column independently, and ends a tree at a level for which it draws none.
        share = min(1, max(self.column_share, _FEWEST_COLUMNS / n_varying))
        booster = self._fit_catboost(self.trees, share, kept, held, data)
        if held is None or not self.refit or len(held) < _LEAST_HELD_OUT_TO_REFIT * len(data):
            return booster
        trees = min(self.trees, round(booster.tree_count_ * 1.15))  # more rows support more trees
        return self._fit_catboost(trees, share, data.whole("boosting"), held=None, data=data)

    def _fit_catboost(self, trees: int, column_share: float, rows: Rows, held: Rows | None, data: Dataset) -> Any:
        from catboost import CatBoostClassifier, Pool

        # The trees start from the classes' shares. Two classes have one score.
        baseline = (data.counts / data.counts.sum()).log().cpu()
        baseline = baseline.diff() if len(baseline) == 2 else baseline

        def pool(rows: Rows) -> Any:
            weight = None if rows.weight is None else rows.weight.numpy()
            return Pool(rows.x.numpy(), rows.y.numpy(), weight=weight, baseline=baseline.repeat(len(rows), 1).numpy())

        rows = for_library(rows)
        if len(rows) < _FEW_ROWS_PER_LEAF * 2**self.depth * _outputs(data):
            rows = _with_third_values(rows)
        booster = CatBoostClassifier(
            iterations=trees,
            depth=self.depth,
            learning_rate=self.learning_rate,
            rsm=column_share,
            border_count=self.bins,
            l2_leaf_reg=self.l2,
            boosting_type="Plain",
            bootstrap_type="No",  # this and the next lower the out-of-fold log loss of the public tables by 1.6 %
            score_function="L2",
            monotone_constraints=data.directions if data.monotone else None,
            model_shrink_rate=0,  # monotone constraints would turn it on, and it does not work with a baseline
            random_seed=data.run.library_seed(Stream.TREES),
            thread_count=torch.get_num_threads(),
            logging_level="Silent",
            allow_writing_files=False,
        )
        patience = math.ceil(_PATIENCE / self.learning_rate)
        stopping = {"eval_set": pool(for_library(held)), "early_stopping_rounds": patience} if held else {}
        # CatBoost looks for signals through one global pointer, which it tests and then calls, and which each fit
        # clears as it ends. So a fit in another thread could make this one miss Ctrl-C, or crash the process.
        with ONE_AT_A_TIME, keeping_signal_errors():
            booster.fit(pool(rows), **stopping)
        booster.set_scale_and_bias(1, baseline.tolist())
        return booster

    def _store_trees(self, booster: Any, stand_ins: StandIns, data: Dataset) -> None:
        """Copy the trees into tensors. A shallower tree is padded with splits whose threshold is infinite."""
        trees = _trees_of(booster) if booster else []
        outputs = _outputs(data)
        column = torch.zeros(len(trees), self.depth, dtype=torch.int64, device="cpu")
        threshold = torch.full(column.shape, math.inf, dtype=torch.float64, device="cpu")
        leaves = torch.zeros(len(trees), 2**self.depth, outputs, dtype=torch.float64, device="cpu")
        for number, tree in enumerate(trees):
            splits = tree["splits"] or []
            column[number, : len(splits)] = column.new_tensor([split["float_feature_index"] for split in splits])
            threshold[number, : len(splits)] = threshold.new_tensor([split["border"] for split in splits])
            leaves[number, : 2 ** len(splits)] = leaves.new_tensor(tree["leaf_values"]).view(-1, outputs)
        last_bin = threshold.new_tensor([codes[-1] for codes in stand_ins.codes])
        is_real_split = threshold < last_bin[column]
        threshold[~is_real_split] = math.inf
        in_units = stand_ins.thresholds(column[is_real_split].numpy(), threshold[is_real_split].numpy())
        threshold[is_real_split] = torch.from_numpy(in_units)
        self.column_, self.threshold_, self.leaves_ = (part.to(data.run.device) for part in (column, threshold, leaves))
        self.offset_ = (data.counts / data.counts.sum()).log()

    def scores(self, x: Tensor) -> Tensor:
        x = self.crosses_(self._compared(x)) if self.crossed else self._compared(x)
        add_up = vars(self).get("traced_sums", symmetric_sums)  # ONNX export substitutes its own function
        sums = add_up(x, self.column_, self.threshold_, self.leaves_)
        return torch.cat([torch.zeros_like(sums), sums], 1) if len(self.seen_) == 2 else sums

    def lighten(self) -> None:
        self.leaves_ = rounded(self.leaves_, _LIGHT_BITS)

    def grid(self, data: Dataset) -> Grid:
        return {"depth": [3, 5, 8]}

    def flexibility(self) -> tuple[float, ...]:
        return self.depth, self.trees, -self.l2


def _outputs(data: Dataset) -> int:
    """Return how many scores a leaf holds. Two classes have one score."""
    return 1 if len(data.classes) == 2 else len(data.classes)


def _with_third_values(rows: Rows) -> Rows:
    """Add a row of no weight, which gives each column of two bins a third.

    CatBoost packs such columns eight to a byte, and then keeps 256 sums for each leaf and class. With few rows, that
    takes up to ten times as long as the sums of ordinary columns.
    """
    last_bin = rows.x.amax(0)
    if not (last_bin == 1).any():
        return rows
    x = torch.cat([rows.x, (last_bin + (last_bin == 1))[None]])
    weight = torch.cat([rows.weights, rows.weights.new_zeros(1)])
    return Rows(x, torch.cat([rows.y, rows.y[:1]]), weight)


def _trees_of(booster: Any) -> list[dict[str, Any]]:
    """Return the splits and leaves of each tree. CatBoost gives those only in a file."""
    from catboost import CatBoostError

    try:
        with tempfile.TemporaryDirectory(prefix="ptpattern-") as folder:
            file = Path(folder, "trees.json")
            booster.save_model(str(file), format="json")
            return json.loads(file.read_bytes())["oblivious_trees"]
    except (OSError, CatBoostError) as error:
        cause = f"boosting cannot write its trees to the temporary folder: {error}"
        raise InputError(f"{cause}. Make room there, or set TMPDIR to another folder.") from None
