"""Bayes decisions after any model: priors, costs and the option to reject."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ptpattern.columns import find_name
from ptpattern.errors import InputError, listing, note
from ptpattern.options import NonNegative, check_option


@dataclass(frozen=True)
class Decision:
    priors: Tensor | None = None  # (C,); None keeps the shares of the training rows
    estimate: bool = False  # whether the priors are estimated from the rows being decided
    costs: Tensor | None = None  # (C, C), true class by decided class; None is 1 for each error
    reject_cost: float | None = None

    @classmethod
    def of(cls, classes: Sequence[str], priors: Any = None, costs: Any = None, reject_cost: Any = None) -> Self:
        """Read the user's options, in which classes go by name."""
        check_option("decision.reject_cost", reject_cost, NonNegative | None)
        estimate = isinstance(priors, str) and priors == "estimate"
        shares = None if estimate else _priors(priors, classes)
        return cls(shares, estimate, None if costs is None else _costs(costs, classes), reject_cost)

    def cost_matrix(self, like: Tensor) -> Tensor:
        """Return the (C, C) costs in float64, for (N, C) scores."""
        if self.costs is None:
            return 1 - torch.eye(like.shape[1], dtype=torch.float64, device=like.device)
        return self.costs.to(like.device)

    def posterior(self, log_posterior: Tensor, counts: Tensor) -> Tensor:
        """Exchange the priors of training, the shares of `counts` (C,) or (N, C), for those of the decision."""
        priors = estimated_priors(log_posterior, counts) if self.estimate else self.priors
        if priors is None:
            return log_posterior
        counts = counts.to(log_posterior.device)
        shift = torch.where(priors.to(counts) > 0, (priors.to(counts) / _shares(counts)).log(), -1e32)
        adjusted = (log_posterior + torch.where(counts > 0, shift, 0)).log_softmax(1)
        return adjusted.to(log_posterior.dtype)

    def best(self, log_posterior: Tensor) -> Tensor:
        """Return the (N,) classes of least risk."""
        return log_posterior.max(1).indices if self.costs is None else self.choose(log_posterior)[0]

    def choose(self, log_posterior: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the class of least risk R(j | x) = sum_i costs[i, j] P(i | x), that risk, and whether to reject."""
        if self.costs is None:
            peak, decided = log_posterior.max(1)
            risk = 1 - peak.double().exp()
        else:
            risk, decided = (log_posterior.double().exp() @ self.costs.to(log_posterior.device)).min(1)
        # A risk that equals the cost but for rounding, as a share of votes may, does not exceed it.
        return decided, risk, risk > (math.inf if self.reject_cost is None else self.reject_cost * (1 + 1e-6))

    def charged(self, y: Tensor, decided: Tensor, rejected: Tensor) -> Tensor:
        """Return what each decision really cost. A class that training never saw, -1, costs the worst error."""
        cost = (y != decided).double()
        if self.costs is not None:
            cost = torch.where(y < 0, self.costs.max(), self.costs[y, decided])
        return cost if self.reject_cost is None else torch.where(rejected, self.reject_cost, cost)

    def likelihood_ratio(self, log_posterior: Tensor, counts: Tensor) -> tuple[Tensor, float]:
        """Return log p(x | second class) / p(x | first) from the model's own posteriors, and the threshold.

        The second class is decided where the ratio exceeds the threshold.
        """
        priors = estimated_priors(log_posterior, counts) if self.estimate else self.priors
        priors, costs = (counts if priors is None else priors).to(counts), self.cost_matrix(log_posterior)
        regret = torch.stack([costs[0, 1] - costs[0, 0], costs[1, 0] - costs[1, 1]]).clamp(min=0).to(counts)
        ratio = log_posterior.double().diff()[:, 0] - float(counts.log().diff())
        return ratio, -float((priors * regret).log().diff())


def _shares(counts: Tensor) -> Tensor:
    return counts / counts.sum(-1, keepdim=True)


def estimated_priors(log_posterior: Tensor, counts: Tensor) -> Tensor:
    """Return the class shares that make the rows likeliest, by EM (Saerens, Latinne and Decaestecker, 2002)."""
    trained = _shares(counts.to(log_posterior.device))
    likelihood = torch.where(trained > 0, log_posterior.double().exp() / trained, 0)
    priors = trained.reshape(-1, trained.shape[-1]).mean(0)
    for _ in range(50):
        for _ in range(20):
            before, priors = priors, priors * (likelihood.T @ (likelihood @ priors).reciprocal()) / len(likelihood)
        if (priors - before).abs().max() < 1e-8:
            break
    return priors.clamp(min=1e-12)


def _number(value: Any, what: str) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{what} is {value!r}, which is not a finite number. Correct it.")
    return number


def _listed(value: Any) -> list[Any] | None:
    return (
        value.tolist()
        if isinstance(value, np.ndarray | Tensor)
        else list(value)
        if isinstance(value, list | tuple)
        else None
    )


def _priors(given: Any, classes: Sequence[str]) -> Tensor | None:
    if given is None or (isinstance(given, str) and given == "counts"):
        return None
    if isinstance(given, str) and given == "uniform":
        given = [1 / len(classes)] * len(classes)
    items = list(given.items()) if isinstance(given, Mapping | pd.Series) else _listed(given)
    if items is None:
        raise InputError(f"decision.priors={given!r} is not possible. Give counts, uniform, estimate or each class's.")
    if not all(len(_listed(item) or ()) == 2 for item in items):
        if len(items) != len(classes):
            raise InputError(f"decision.priors has {len(items)} numbers. Give one for each of {listing(classes)}.")
        items = list(zip(classes, items, strict=True))
    shares = {find_name(name, classes, "decision.priors"): _number(p, f"the prior of {name!r}") for name, p in items}
    if lacking := [name for index, name in enumerate(classes) if index not in shares]:
        raise InputError(f"decision.priors has no prior for {listing(lacking)}. Give one for each class.")
    if negative := [classes[index] for index, share in shares.items() if share < 0]:
        raise InputError(f"the prior of {listing(negative)} is negative. Priors are shares from 0 to 1.")
    if len(items) > len(classes) or not (total := sum(shares.values())):
        raise InputError("decision.priors names a class twice, or all priors are 0. Give each class its share.")
    if abs(total - 1) > 1e-3:
        note(f"the priors add up to {total:g}, so they are scaled to add up to 1.")
    return torch.tensor([shares[index] / total for index in range(len(classes))], dtype=torch.float64, device="cpu")


def _costs(given: Any, classes: Sequence[str]) -> Tensor:
    costs = 1 - torch.eye(len(classes), dtype=torch.float64, device="cpu")
    for true, decided, cost in _cost_entries(given, classes):
        place = find_name(true, classes, "decision.costs"), find_name(decided, classes, "decision.costs")
        costs[place] = _number(cost, f"in decision.costs, the cost of calling {true!r} {decided!r}")
    return costs


def _cost_entries(given: Any, classes: Sequence[str]) -> list[Sequence[Any]]:
    """Return (true class, decided class, cost) from any of the forms that costs may take."""
    if isinstance(given, str | os.PathLike):
        given = _read_costs(given)
    if isinstance(given, pd.DataFrame):
        given = {name: row.to_dict() for name, row in given.iterrows()}
    if isinstance(given, Mapping) and all(isinstance(row, Mapping) for row in given.values()):
        return [(true, decided, cost) for true, row in given.items() for decided, cost in row.items()]
    rows = [_listed(row) or [] for row in _listed(given) or [[]]]
    size, widths = len(classes), {len(row) for row in rows}
    square = len(rows) == size and widths == {size} and not any(isinstance(v, str) for row in rows for v in row)
    triples = widths <= {3} and all(isinstance(v, str | bool) or str(v) in classes for row in rows for v in row[:2])
    if square and triples and any(rows[i][i] for i in range(size)):
        raise InputError("decision.costs could be a matrix or [true, decided, cost] entries. Quote the class names.")
    if square:
        return [(classes[i], classes[j], rows[i][j]) for i in range(size) for j in range(size)]
    if widths <= {3}:
        return list(rows)
    found = (
        f"is ragged: its rows have {listing(len(row) for row in rows)} entries"
        if len(widths) > 1
        else "has another form"
    )
    raise InputError(
        f"decision.costs {found}. Give a {size} x {size} matrix, {{true: {{decided: cost}}}}, "
        "[[true, decided, cost], ...] or a CSV file."
    )


def _read_costs(path: str | os.PathLike[str]) -> Any:
    """Read a matrix with the decided classes above and the true ones beside it, or rows of true, decided, cost."""
    try:
        cells = pd.read_csv(
            path, sep=None, engine="python", header=None, dtype=str, na_filter=False, encoding="utf-8-sig"
        )
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read decision.costs from {path}: {error}") from None
    header, *rows = cells.fillna("").map(str.strip).to_numpy().tolist()
    if len(header) == 3 and header[2].lower() == "cost":
        return rows
    return [
        [row[0], decided, cost] for row in rows if any(row) for decided, cost in zip(header[1:], row[1:], strict=True)
    ]
