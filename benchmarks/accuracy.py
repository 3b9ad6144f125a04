"""`compare` beside default CatBoost, on test rows that neither sees."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from sklearn.metrics import log_loss, roc_auc_score

import ptpattern as pp
from benchmarks.race import Row, Setting, spelt
from benchmarks.tables import SIGNALS, Split, public

_PRESETS = ("quick", "balanced")
_UNSEEN = ("german_credit", "glass", "ionosphere", "segment", "sonar", "vehicle", "pendigits")


def _score(fitted: Any, x: pd.DataFrame, y: np.ndarray, metric: str) -> float:
    probabilities, classes = fitted.predict_proba(x), np.asarray(fitted.classes_)
    if metric == "auroc":
        return 1 - roc_auc_score(y == classes[1], probabilities[:, 1])
    if metric == "log_loss":
        return log_loss(y, probabilities, labels=classes)
    return float(np.mean(classes[probabilities.argmax(1)] != y))


def _catboost(setting: Setting, split: Split, metric: str) -> tuple[float, float]:
    """Return its score and its seconds. It is told which columns hold categories."""
    both = pd.concat([split.x, split.x_test]).set_axis(range(split.x.shape[1]), axis=1).add_prefix("c")
    symbolic, rows = list(both.select_dtypes(exclude="number")), len(split.y)
    both = both.fillna(dict.fromkeys(symbolic, "?")).astype(dict.fromkeys(symbolic, object))
    peer = CatBoostClassifier(cat_features=symbolic, verbose=0, allow_writing_files=False)
    seconds, fitted = setting.timed(partial(peer.fit, both[:rows], split.y))
    return _score(fitted, both[rows:], split.y_test, metric), seconds


def _ours(setting: Setting, split: Split, metric: str, preset: Any) -> tuple[float, float]:
    options: dict[str, Any] = {"preset": preset, "metric": metric, "device": str(setting.device)}
    seconds, comparison = setting.timed(partial(pp.compare, split.x, split.y, **options))
    return _score(comparison.best, split.x_test, split.y_test, metric), seconds


def _contest(setting: Setting, split: Split, metric: str, presets: Sequence[str]) -> dict[str, tuple[float, float]]:
    ours = {preset: _ours(setting, split, metric, preset) for preset in presets}
    return ours | {"CatBoost": _catboost(setting, split, metric)}


def _row(name: str, metric: str, results: dict[str, tuple[float, float]]) -> Row:
    loss = {"auroc": "1 - AUROC", "log_loss": "log loss", "risk": "error"}[metric]
    cells = {entrant: f"{score:.4f}, {spelt(seconds)}" for entrant, (score, seconds) in results.items()}
    return {"table": name, "loss": loss, **cells}


def standings(setting: Setting, names: Sequence[str], presets: Sequence[str]) -> Iterator[Row]:
    """Yield a row for each table, and then one for each preset."""
    contests = []
    for name, split in public(setting.data, names):
        metric = "auroc" if len(set(split.y)) == 2 else "log_loss"
        contests.append(_contest(setting, split, metric, presets))
        yield _row(name, metric, contests[-1])
    their_loss, their_seconds = np.transpose([contest["CatBoost"] for contest in contests])
    for preset in presets:
        loss, seconds = np.transpose([contest[preset] for contest in contests])
        ratio = (loss + 1e-3) / (their_loss + 1e-3)
        yield {
            "preset": preset,
            "no worse on": f"{(ratio <= 1).sum()} of {len(ratio)}",
            "mean ratio": f"{np.exp(np.log(ratio).mean()):.3f}",
            "worst": f"{ratio.max():.2f}",
            "time over CatBoost's": f"{seconds.sum() / their_seconds.sum():.2f}",
        }


def rows(setting: Setting) -> Iterator[Row]:
    """`peers.json` lists the tables from which the presets were learnt."""
    yield from standings(setting, list(json.loads((setting.data / "peers.json").read_bytes())), _PRESETS)
    yield from standings(setting, _UNSEEN, ["balanced"])
    for name, split in public(setting.data, SIGNALS):
        yield _row(name, "risk", _contest(setting, split, "risk", ["balanced"]))
