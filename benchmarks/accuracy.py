"""`compare` beside gradient boosting, all with their defaults, on test rows that none of them sees."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.metrics import log_loss, roc_auc_score

import ptpattern as pp
from benchmarks.race import Row, Setting, spelt
from benchmarks.tables import Split, public

_BY_LOSS = "yeast sick mlc_churn credit_scoring hpc_jobs telco_churn heloc spambase satimage coupon adult amazon_access"
_BY_ERROR = "letter optdigits satimage dna"


def _score(fitted: Any, x: pd.DataFrame, y: np.ndarray, metric: str) -> float:
    probabilities, classes = fitted.predict_proba(x), np.asarray(fitted.classes_)
    if metric == "auroc":
        return 1 - roc_auc_score(y == classes[1], probabilities[:, 1])
    if metric == "log_loss":
        return log_loss(y, probabilities, labels=classes)
    return float(np.mean(classes[probabilities.argmax(1)] != y))


def _peers(setting: Setting, split: Split, metric: str) -> Iterator[tuple[str, float, float]]:
    """Yield each peer's name, seconds and score. Each is told which columns hold symbols, in its own way."""
    both = pd.concat([split.x, split.x_test]).set_axis(range(split.x.shape[1]), axis=1).add_prefix("c")
    symbolic = list(both.select_dtypes(exclude="number"))
    peers = {
        "CatBoost": (
            CatBoostClassifier(cat_features=symbolic, verbose=0, allow_writing_files=False),
            both.fillna(dict.fromkeys(symbolic, "?")).astype(dict.fromkeys(symbolic, object)),
        ),
        "LightGBM": (LGBMClassifier(verbose=-1, random_state=0), both.astype(dict.fromkeys(symbolic, "category"))),
    }
    for name, (peer, table) in peers.items():
        seconds, fitted = setting.timed(partial(peer.fit, table[: len(split.y)], split.y))
        yield name, seconds, _score(fitted, table[len(split.y) :], split.y_test, metric)


def _contest(setting: Setting, name: str, split: Split, metric: str) -> tuple[Row, dict[str, float]]:
    seconds, comparison = setting.timed(
        partial(pp.compare, split.x, split.y, metric=metric, device=str(setting.device))
    )
    ours = _score(comparison.best, split.x_test, split.y_test, metric)
    loss = {"auroc": "1 - AUROC", "log_loss": "log loss", "risk": "error"}[metric]
    row = {"table": name, "loss": loss, "winner": comparison.winner, "ptpattern": f"{ours:.4f}, {spelt(seconds)}"}
    ratios = {}
    for peer, seconds, theirs in _peers(setting, split, metric):
        row[peer], ratios[peer] = f"{theirs:.4f}, {spelt(seconds)}", (ours + 1e-3) / (theirs + 1e-3)
    return row | {"over CatBoost": f"{ratios['CatBoost']:.3f}"}, ratios


def rows(setting: Setting) -> Iterator[Row]:
    ratios = []
    for name, split in public(setting.data, _BY_LOSS.split()):
        row, ratio = _contest(setting, name, split, "auroc" if len(set(split.y)) == 2 else "log_loss")
        ratios.append(ratio)
        yield row
    for peer, ratio in pd.DataFrame(ratios).items():
        mean, won = np.exp(np.log(ratio).mean()), f"{(ratio <= 1).sum()} of {len(ratio)}"
        yield {"against": str(peer), "no worse on": won, "mean ratio": f"{mean:.3f}", "worst": f"{ratio.max():.3f}"}
    for name, split in public(setting.data, _BY_ERROR.split()):
        yield _contest(setting, name, split, "risk")[0]
