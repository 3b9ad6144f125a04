"""Learn the lists of candidates that `compare` tries: `python -m benchmarks.presets DATA STORE`.

DATA has the public tables, and `peers.json` with CatBoost's test loss on each. Every candidate of the pool is validated
once on every table, and what it said is kept in STORE. A list then grows by whatever lowers the blend's out-of-fold
loss most for its time, and is written to presets.yaml. Test rows choose nothing. They score, for the figures that
this prints, the lists that were learnt without their table.
"""

import json
import math
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import yaml
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

import ptpattern as pp
from benchmarks.tables import Split, public
from ptpattern.evaluation.candidates import for_classes, table_size
from ptpattern.kernels.blending import blended, fit_weights, softened

POOL: list[tuple[str, dict[str, Any]]] = [
    ("boosting", {"trees": 2000, "depth": 7, "column_share": 0.25, "learning_rate": 0.12, "refit": False}),
    ("boosting", {"trees": 2000, "crossed": 8, "column_share": 0.25, "learning_rate": 0.1, "refit": False}),
    ("boosting", {"trees": 2000}),
    ("additive", {}),
    ("additive", {"l2": 6.0}),
    ("forest", {}),
    ("forest", {"leaf_rows": 5, "column_share": 0.2}),
    ("kernel", {"centers": 1000, "rounds": 2}),
    ("kernel", {"bins": 0}),
    ("mlp", {"members": 1}),
    ("mlp", {"members": 1, "bins": 0, "sparsity": 1.0}),
    ("mlp", {"members": 2, "width": 256, "dropout": 0.2}),
]
# Few of those tables are signals. On the out-of-fold rows of letter, optdigits and satimage, this lowers the log loss
# of balanced's blend by 7, 9 and 2 %. Its time is that of several other candidates, so it is for small sizes alone.
FOR_SIGNALS = "mlp", {"members": 2, "width": 256, "dropout": 0.2, "bins": 0}, 35_000
SIZES = (75_000, 200_000, 500_000, math.inf)  # up to which a candidate may be tried
# Beyond the public tables nothing was learnt. There a forest's file grows too large, and balanced has time for boosting
# and one more model: a network, which gains most from more rows.
BEYOND = 2_000_000
SECONDS = {"quick": 12, "balanced": 31, "thorough": 90}  # of one core, for a table on average
_CHEAP = dict.fromkeys(["lda", "naive_bayes", "least_squares", "fisher", "logistic"], math.inf) | {
    "qda": 1e7,
    "knn": 1e6,
}
SHOWN = {  # the lectures' classifiers, which a leaderboard has whether or not they help the blend
    "quick": {"lda": math.inf},
    "balanced": _CHEAP,
    "thorough": _CHEAP | dict.fromkeys(["knn", "kmeans", "perceptron", "gmm"], 1e7) | {"soft_knn": 75_000},
}
LIST = Path(pp.__file__).parent / "evaluation" / "presets.yaml"

Reach = dict[int, float]  # the candidates of a list, each with the size up to which it is tried


@dataclass(frozen=True, eq=False)
class Table:
    """What each candidate said of a table."""

    size: float
    y: torch.Tensor
    y_test: torch.Tensor
    held_out: torch.Tensor  # (candidates, rows, classes), logarithms
    test: torch.Tensor
    seconds: list[float]

    @classmethod
    def of(cls, name: str, split: Split, store: Path) -> "Table":
        stored = [_stored(store, name, split, *candidate) for candidate in POOL]
        classes, y = np.unique(split.y, return_inverse=True)
        labels = torch.from_numpy(y), torch.from_numpy(classes.searchsorted(split.y_test))
        answers = (torch.from_numpy(np.stack([each[key] for each in stored])).double() for key in ("held_out", "test"))
        answers = (softened(probabilities, labels[0].bincount()) for probabilities in answers)
        return cls(
            table_size(*split.x.shape, len(classes)), *labels, *answers, [float(each["seconds"]) for each in stored]
        )

    def tried(self, reach: Reach) -> tuple[int, ...]:
        return tuple(sorted(candidate for candidate, size in reach.items() if self.size <= size))

    def blend(self, tried: Sequence[int], fitted_on: slice, answers: torch.Tensor) -> torch.Tensor:
        y = self.y[fitted_on]
        weights = fit_weights(self.held_out[list(tried), fitted_on], y, torch.ones(len(y)).double())
        return blended(answers[list(tried)], weights).log_softmax(1)


def _stored(store: Path, table: str, split: Split, name: str, options: dict[str, Any]) -> Any:
    """Return a candidate's out-of-fold probabilities, its five folds' mean for the test rows, and its time."""
    file = store / ("-".join([table, name, *(f"{key}={value}" for key, value in options.items())]) + ".npz")
    if not file.exists():
        rows, test = len(split.y), len(split.y) + np.arange(len(split.y_test))
        folds = StratifiedKFold(5, shuffle=True, random_state=0).split(split.y, split.y)
        pairs = [(train, np.append(held, test)) for train, held in folds]
        labels = np.append(split.y, np.resize(split.y, len(test)))  # the test rows' own labels stay out of it
        model, start = pp.MODELS[name](**for_classes(options, len(set(split.y)))), time.process_time()
        result = pp.cross_validate(model, pd.concat([split.x, split.x_test]), labels, pairs)
        seconds = time.process_time() - start
        mean = pd.DataFrame(np.exp(result.log_proba)).groupby(result.positions).mean().to_numpy(np.float32)
        np.savez(file, held_out=mean[:rows], test=mean[rows:], seconds=seconds)
    return np.load(file)


def _loss(log_proba: torch.Tensor, y: torch.Tensor) -> float:
    """Return 1 - AUROC for two classes and else the log loss, with a floor that keeps ratios steady."""
    if log_proba.shape[1] == 2:
        return 1e-3 + 1 - roc_auc_score(y, log_proba.diff()[:, 0])
    return 1e-3 + float(torch.nn.functional.nll_loss(log_proba, y))


@cache
def _log_of_loss(table: Table, tried: tuple[int, ...]) -> float:
    """Each half of the held-out rows is blended by the other's weights."""
    halves = slice(0, None, 2), slice(1, None, 2)
    answers = [table.blend(tried, other, table.held_out[:, half]) for half, other in (halves, halves[::-1])]
    return math.log(_loss(torch.cat(answers), torch.cat([table.y[half] for half in halves])))


def _loss_and_seconds(tables: Sequence[Table], reach: Reach) -> np.ndarray:
    def of(table: Table) -> tuple[float, float]:
        tried = table.tried(reach)
        return _log_of_loss(table, tried), sum(table.seconds[candidate] for candidate in tried)

    return np.mean([of(table) for table in tables], 0)


def learnt(tables: Sequence[Table]) -> Iterator[tuple[str, Reach]]:
    """Yield each preset's list, which holds the one before. A step adds a candidate, or takes it to larger tables."""
    reach: Reach = {0: math.inf}  # quick boosting, so that every table has a model
    for preset, allowed in SECONDS.items():
        while True:
            loss, seconds = _loss_and_seconds(tables, reach)
            steps = [reach | {at: size} for at in range(len(POOL)) for size in SIZES if size > reach.get(at, 0)]
            outcomes = np.array([_loss_and_seconds(tables, step) for step in steps]).reshape(-1, 2)
            worth = (loss - outcomes[:, 0]) / (outcomes[:, 1] - seconds + 1e-9) * (outcomes[:, 1] <= allowed)
            if not (worth > 0).any():
                break
            reach = steps[worth.argmax()]
        yield preset, reach


def _entries(preset: str, reach: Reach) -> Iterator[str]:
    """Put the models that are only there to be shown round the learnt ones. The first runs whatever the budget."""
    first, *shown = [(name, "auto", size) for name, size in SHOWN[preset].items()]
    chosen = []
    for at, size in reach.items():
        goes_beyond = at == 0 or (preset == "thorough" and POOL[at][0] != "forest")
        chosen.append((*POOL[at], size if goes_beyond else min(size, BEYOND)))
    chosen += [FOR_SIGNALS] * (preset != "quick")
    entries = [
        {"model": name, "options": options} | ({"up_to": int(size)} if size < math.inf else {})
        for name, options, size in (first, *chosen, *shown)
    ]
    entries += [{"model": "mlp", "options": {}, "above": BEYOND}] * (preset == "balanced")
    for entry in entries:
        yield "- " + yaml.safe_dump(entry, sort_keys=False, default_flow_style=True, width=200)


def main(data: Path, store: Path) -> None:
    torch.set_num_threads(1)
    pp.Classifier(pp.Logistic()).fit([[0], [1]], [0, 1])  # so that no candidate pays for importing Lightning
    peers = json.loads((data / "peers.json").read_bytes())
    tables = {name: Table.of(name, split, store) for name, split in public(data, list(peers))}
    ratios: dict[str, dict[str, float]] = {preset: {} for preset in SECONDS}
    for name, table in tables.items():
        for preset, reach in learnt([other for other in tables.values() if other is not table]):
            loss = _loss(table.blend(table.tried(reach), slice(None), table.test), table.y_test)
            ratios[preset][name] = loss / (peers[name]["catboost"]["loss"] + 1e-3)
    print((ratio := pd.DataFrame(ratios)).round(3))
    print(pd.DataFrame({"no worse": (ratio <= 1).sum(), "mean": np.exp(np.log(ratio).mean()), "worst": ratio.max()}))
    lists = {preset: _entries(preset, reach) for preset, reach in learnt(list(tables.values()))}
    heading = "# Written by benchmarks/presets.py. An entry is tried up to a size: see `table_size` in candidates.py.\n"
    LIST.write_text(heading + "".join(f"{preset}:\n" + "".join(entries) for preset, entries in lists.items()))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    data, store = map(Path, sys.argv[1:])
    store.mkdir(exist_ok=True)
    main(data, store)
