"""Learn the list of candidates that `compare` tries: `python -m benchmarks.presets DATA STORE`.

DATA has the public tables, and `peers.json` lists them. Every entry of the pool is validated once on the training rows
of every table, and what it said is kept in STORE. Its times, with those on some generated shapes, give its cost. The
list then grows by whatever lowers the blend's out-of-fold loss most for its time. No test row is used.
"""

import itertools
import json
import math
import sys
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from scipy.optimize import linprog
from sklearn.metrics import roc_auc_score
from torch.nn.functional import nll_loss

import ptpattern as pp
from benchmarks.presets_pool import FIRST, FOR_SHOW, OPTIONAL, SHAPES, WIDE_SHAPES, Outcome, Table, generated, outcome
from benchmarks.tables import SIGNALS, public
from ptpattern.kernels.blending import Sizes, blended, fit_weights, softened
from ptpattern.selection.presets import Preset, PresetEntry, Shape, allowance, plan
from ptpattern.selection.search import FAR_BEHIND

LIST = Path(pp.__file__).parent / "selection" / "presets.yaml"

# The least share of the loss that an entry must take off for each second that it adds, on average.
_WORTH: dict[Preset, float] = {"quick": 0.001, "balanced": 0.0001, "thorough": 0.0}
_ROOM = 9e6  # bytes, for the members of a blend
_SETTING_UP = 1.0  # seconds that each entry counts for besides, or one that hardly ever runs would win by chance
# Of `Shape.sizes`, in a term of a cost.
_POWERS = [
    (rows, *widths, outputs)
    for rows in (0, 0.5, 1)
    for widths in [(0, 0, 0), (0.5, 0, 0), (1, 0, 0), (0, 1, 0), (1, 1, 0), (0, 0, 0.5), (0, 0, 1)]
    for outputs in (0, 1)
]
# Other models get no such terms, which would fit their noise and then rule them out on every large table.
_SQUARES = {"knn": [(2, 0, 0, 0, 0), (2, 1, 0, 0, 0)], "qda": [(0, 2, 0, 0, 1)], "gmm": [(0, 2, 0, 0, 1)]}
_BINNING = ("boosting", "forest", "additive", "kernel", "mlp")  # to which a continuous column costs more
_OF_A_TERM = 0.05  # which keeps the terms few
_OF_UNDERRATING = 3  # a cost that is too low counts so much more than one that is too high
_SHOWN_ON = ("cmc", "sick", "spambase", "satimage", "online_shoppers")  # the public tables that time the shown entries


def cost_terms(shapes: Sequence[Shape], seconds: Sequence[float], powers: Sequence[Any]) -> list[list[float]]:
    """Return the few terms, none negative, whose sum has the least relative error."""
    terms = np.array([[math.prod(map(pow, shape.sizes, each)) for each in powers] for shape in shapes], float)
    terms /= np.array(seconds)[:, None]
    scale = terms.max(0)
    identity = np.eye(len(shapes))
    prices = [_OF_A_TERM] * len(powers) + [_OF_UNDERRATING] * len(shapes) + [1] * len(shapes)
    solution = linprog(prices, A_eq=np.hstack([terms / scale, identity, -identity]), b_eq=np.ones(len(shapes))).x
    shares = solution[: len(powers)]  # the most that each term makes up of any time
    return [[float(f"{shares[at] / scale[at]:.2g}"), *powers[at]] for at in np.flatnonzero(shares > 0.05)]


@dataclass(frozen=True, eq=False)
class Contest:
    """What each entry of the pool gave on one table."""

    shape: Shape
    y: torch.Tensor
    pool: Sequence[PresetEntry]
    outcomes: Sequence[Outcome]

    @cache  # noqa: B019
    def log_loss(self, at: int) -> float:
        return float(nll_loss(self.outcomes[at].proba.clamp(min=1e-15).log(), self.y))

    def tried(self, listed: Sequence[int], preset: Preset) -> tuple[int, ...]:
        """Return those of a list that the search would try."""
        entries = [self.pool[at] for at in listed]
        planned, left = plan(entries, self.shape, allowance(preset, self.shape), may_narrow=False)
        tried: list[int] = []
        for each in planned:
            own = [self.log_loss(at) for at in tried if self.pool[at].model == each.entry.model]
            is_hopeless = bool(own) and min(own) > FAR_BEHIND * min(map(self.log_loss, tried))
            if each.cost <= left and not is_hopeless:
                tried.append(self.pool.index(each.entry))
                left -= each.cost
        return tuple(sorted(tried))

    @cache  # noqa: B019
    def loss(self, tried: tuple[int, ...]) -> float:
        """Return 1 - AUROC for two classes, and else the log loss. Each half is blended by the other's weights."""
        proba = torch.stack([self.outcomes[at].proba for at in tried]).double()
        answers = softened(proba, self.y.bincount())
        log_proba = torch.empty_like(answers[0])
        for half, other in itertools.permutations([slice(0, None, 2), slice(1, None, 2)]):
            y = self.y[other]
            ones = torch.ones(len(y), dtype=torch.float64)
            sizes = Sizes(lambda member: self.outcomes[tried[member]].size, _ROOM)
            weights = fit_weights(answers[:, other], y, ones, sizes)
            log_proba[half] = blended(answers[:, half], weights).log_softmax(1)
        if log_proba.shape[1] == 2:
            return 1 - roc_auc_score(self.y, log_proba.diff()[:, 0])
        return float(nll_loss(log_proba, self.y))


def loss_and_seconds(contests: Sequence[Contest], listed: Sequence[int], preset: Preset) -> np.ndarray:
    """Return the mean logarithm of a list's loss, with a floor that keeps ratios steady, and its mean time."""
    figures = []
    for contest in contests:
        tried = contest.tried(listed, preset)
        figures.append([math.log(contest.loss(tried) + 1e-3), sum(contest.outcomes[at].seconds for at in tried)])
    return np.mean(figures, 0)


def learnt(contests: Sequence[Contest]) -> dict[int, Preset]:
    """Return the chosen places of the pool in their order, each with the first preset that has it."""
    since: dict[int, Preset] = dict.fromkeys(range(len(FIRST)), "quick")
    for preset, least_worth in _WORTH.items():
        # A list that had only quick's allowance in view would fill up with cheap entries before balanced had its say.
        judged_as: Preset = "thorough" if preset == "thorough" else "balanced"
        while len(since) < len(contests[0].pool):
            others = [at for at in range(len(contests[0].pool)) if at not in since]
            loss, seconds = loss_and_seconds(contests, list(since), judged_as)
            longer = np.array([loss_and_seconds(contests, [*since, at], judged_as) for at in others])
            worth = (loss - longer[:, 0]) / (longer[:, 1] - seconds + _SETTING_UP)
            if worth.max() <= least_worth:
                break
            since[others[worth.argmax()]] = preset
        print(preset, "loss and seconds:", loss_and_seconds(contests, list(since), preset).round(4))
    return since


def _with_cost(entry: PresetEntry, tables: Sequence[Table], store: Path) -> PresetEntry:
    seconds = [outcome(store, table, entry).seconds for table in tables]
    powers = _POWERS + _SQUARES.get(entry.model, [])
    if entry.model not in _BINNING:
        powers = [each for each in powers if not each[3]]
    return replace(entry, seconds=cost_terms([table.shape for table in tables], seconds, powers))


def _contest(table: Table, pool: Sequence[PresetEntry], store: Path) -> Contest:
    outcomes = [outcome(store, table, entry) for entry in pool]
    return Contest(table.shape, table.cv.splits.held_out.y, pool, outcomes)


def _as_yaml(entry: PresetEntry) -> str:
    usual = asdict(PresetEntry("", None))
    line = {name: value for name, value in asdict(entry).items() if value != usual[name]}
    seconds = line.pop("seconds")
    parts = [*line.items(), ("seconds", seconds)]
    texts = (
        yaml.safe_dump({name: value}, sort_keys=False, default_flow_style=True, width=500) for name, value in parts
    )
    return "- " + "\n  ".join(text.strip()[1:-1] for text in texts) + "\n"


def main(data: Path, store: Path) -> None:
    torch.set_num_threads(1)
    names = dict.fromkeys([*json.loads((data / "peers.json").read_bytes()), *SIGNALS])
    tables = [Table.of(name, split.x, split.y) for name, split in public(data, list(names))]
    shapes = list(generated(SHAPES))
    timed = [*tables, *shapes]
    wide = list(generated(WIDE_SHAPES))
    pool = []
    for entry in (*FIRST, *OPTIONAL):
        is_linear = pp.MODELS[entry.model]().linear
        pool.append(_with_cost(entry, [*timed, *wide] if is_linear else timed, store))
    since = learnt([_contest(table, pool, store) for table in tables])
    entries = [replace(pool[at], since=preset) for at, preset in since.items()]
    few = [table for table in tables if table.name in _SHOWN_ON]
    entries += [_with_cost(entry, [*few, *shapes], store) for entry in FOR_SHOW]
    heading = "# Written by benchmarks/presets.py. `PresetEntry` in presets.py says what a line means.\n"
    LIST.write_text(heading + "".join(map(_as_yaml, entries)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    data, store = map(Path, sys.argv[1:])
    store.mkdir(exist_ok=True)
    main(data, store)
