"""`compare` beside default and bagged CatBoost, on test rows that none of them sees."""

import json
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from catboost import CatBoostClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold

import ptpattern as pp
from benchmarks.race import Row, Setting, spelt
from benchmarks.tables import SIGNALS, Split, public

_PRESETS = ("quick", "balanced", "thorough")
_PEERS = ("CatBoost", "bagged")
_UNSEEN = ("german_credit", "glass", "ionosphere", "segment", "sonar", "vehicle", "pendigits")


@dataclass(frozen=True)
class Result:
    loss: float
    seconds: float  # of all cores together
    megabytes: float = math.nan

    def __str__(self) -> str:
        size = "" if math.isnan(self.megabytes) else f", {self.megabytes:.1f} MB"
        return f"{self.loss:.4f}, {spelt(self.seconds)}{size}"


def _score(probabilities: np.ndarray, classes: np.ndarray, y: np.ndarray, metric: str) -> float:
    if metric == "auroc":
        return 1 - roc_auc_score(y == classes[1], probabilities[:, 1])
    if metric == "log_loss":
        return log_loss(y, probabilities, labels=classes)
    return float(np.mean(classes[probabilities.argmax(1)] != y))


def _catboost(split: Split, metric: str, is_bagged: bool) -> Result:
    """Return the result of default CatBoost, or of the mean of eight folds that stop early, as TabArena has it."""
    both = pd.concat([split.x, split.x_test]).set_axis(range(split.x.shape[1]), axis=1).add_prefix("c")
    symbolic = list(both.select_dtypes(exclude="number"))
    both = both.fillna(dict.fromkeys(symbolic, "?")).astype(dict.fromkeys(symbolic, object))
    x = both[: len(split.y)]
    classes = np.unique(split.y)
    usual = {"cat_features": symbolic, "thread_count": torch.get_num_threads(), "verbose": 0}
    peer = partial(CatBoostClassifier, **usual, allow_writing_files=False)
    start = time.process_time()
    if is_bagged:
        fits = []
        for train, held in StratifiedKFold(8, shuffle=True, random_state=0).split(x, split.y):
            model = peer(10_000, learning_rate=0.05, early_stopping_rounds=100, class_names=classes.tolist())
            fits.append(model.fit(x.iloc[train], split.y[train], eval_set=(x.iloc[held], split.y[held])))
    else:
        fits = [peer().fit(x, split.y)]
    probabilities = np.mean([fit.predict_proba(both[len(x) :]) for fit in fits], 0)
    return Result(_score(probabilities, classes, split.y_test, metric), time.process_time() - start)


def _ours(setting: Setting, split: Split, metric: str, preset: Any) -> Result:
    start = time.process_time()
    best = pp.compare(split.x, split.y, preset=preset, metric=metric, device=str(setting.device)).best
    loss = _score(best.predict_proba(split.x_test), np.asarray(best.classes_), split.y_test, metric)
    return Result(loss, time.process_time() - start, best.file_size() / 1e6)


def _contest(setting: Setting, split: Split, metric: str, entrants: Sequence[str]) -> dict[str, Result]:
    def result(entrant: str) -> Result:
        if entrant in _PEERS:
            return _catboost(split, metric, is_bagged=entrant == "bagged")
        return _ours(setting, split, metric, entrant)

    return {entrant: result(entrant) for entrant in entrants}


def _row(name: str, metric: str, results: dict[str, Result]) -> Row:
    loss = {"auroc": "1 - AUROC", "log_loss": "log loss", "risk": "error"}[metric]
    return {"table": name, "loss": loss} | {entrant: str(result) for entrant, result in results.items()}


def _standing(contests: Sequence[dict[str, Result]], preset: str) -> Row:
    row = {"preset": preset}
    for peer in _PEERS:
        ratio = np.array([(each[preset].loss + 1e-3) / (each[peer].loss + 1e-3) for each in contests])
        mean = np.exp(np.log(ratio).mean())
        row[peer] = f"{mean:.3f}, no worse on {(ratio <= 1).sum()} of {len(ratio)}, worst {ratio.max():.2f}"
    slowness = sum(each[preset].seconds for each in contests) / sum(each["CatBoost"].seconds for each in contests)
    sizes = [each[preset].megabytes for each in contests]
    return row | {"time": f"{slowness:.2f}", "files": f"median {np.median(sizes):.1f} MB, most {max(sizes):.1f} MB"}


def standings(setting: Setting, names: Sequence[str], presets: Sequence[str]) -> Iterator[Row]:
    """Yield a row for each table, and then one for each preset."""
    contests = []
    for name, split in public(setting.data, names):
        metric = "auroc" if len(set(split.y)) == 2 else "log_loss"
        contests.append(_contest(setting, split, metric, [*presets, *_PEERS]))
        yield _row(name, metric, contests[-1])
    for preset in presets:
        yield _standing(contests, preset)


def rows(setting: Setting) -> Iterator[Row]:
    """`peers.json` lists the tables from which the presets were learnt."""
    yield from standings(setting, list(json.loads((setting.data / "peers.json").read_bytes())), _PRESETS)
    yield from standings(setting, _UNSEEN, ["balanced"])
    for name, split in public(setting.data, SIGNALS):
        yield _row(name, "risk", _contest(setting, split, "risk", ["balanced", "CatBoost"]))
