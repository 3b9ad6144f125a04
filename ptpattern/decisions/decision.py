"""The Bayes decision, with its priors, costs and rejection, and the calibration and thresholds from held-out rows."""

import copy
import math
import os
from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ptpattern.base import BaseModule
from ptpattern.data import OutOfFold, Population, by_value
from ptpattern.decisions.calibration import FEWEST_ROWS, Method, cross_calibrated, fitted_calibrator
from ptpattern.decisions.guarantees import OperatingPoint, ThresholdResult, acceptance_threshold, coverage_thresholds
from ptpattern.decisions.reading import read_costs, read_priors
from ptpattern.errors import InputError, caution, listing, option
from ptpattern.kernels.metrics import log_odds
from ptpattern.options import NonNegative, OpenShare, check_option

_VANISHING_FRACTION = 0.02  # an estimated prior below this fraction of the class's share in training gets a warning
_THRESHOLDS = ("operating_point", "max_error", "coverage")
_CONTRADICTIONS = {
    ("operating_point", "costs"): "each says where to draw the line",
    ("operating_point", "reject_cost"): "rejecting rows would undo the operating point",
    ("operating_point", "max_error"): "rejecting rows would undo the operating point",
    ("max_error", "reject_cost"): "each says which rows to reject",
}


class Choices(NamedTuple):
    """What is decided for each row. Each field is (N,)."""

    decided: Tensor  # the class index
    risk: Tensor  # the expected cost of deciding that class
    rejected: Tensor


class Decision(BaseModule, name="decision"):
    """The rule that turns a model's posteriors into decisions. Its options are documented in `Classifier`.

    The options refer to classes by name, and `fit` resolves those names. That gives `priors_` (C,), or None to keep the
    shares of the training rows, and `costs_` (C, C), true class by decided class, or None if each error costs 1. `tune`
    adds a `calibrator_` and `thresholds_` on the log-odds, and the classifier adds the `distance_` from which a row is
    unfamiliar.

    In the methods, `counts` are the classes' total weights in training.
    """

    priors: Any = None
    costs: Any = None
    reject_cost: NonNegative | None = None
    calibration: Method | None = "none"
    operating_point: Any = None
    max_error: OpenShare | None = None
    coverage: OpenShare | None = None
    coverage_by_class: bool | None = False
    unfamiliar: OpenShare | None = None

    def fit(self, classes: Sequence[str]) -> Self:
        self.forget()
        self.classes_ = list(classes)
        self.priors_ = None if self.estimates_priors else read_priors(self.priors, classes)
        self.costs_ = None if self.costs is None else read_costs(self.costs, classes)
        self.point  # noqa: B018 - reading it raises for an invalid operating point
        return self

    def check(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not field.default:
                check_option(option(field.name), value, field.type)
        for (first, second), reason in _CONTRADICTIONS.items():
            if getattr(self, first) is not None and getattr(self, second) is not None:
                both = f"{option(first)} and {option(second)} do not go together"
                raise InputError(f"{both}: {reason}. Take one away, as with {option(second, None)}.")
        if self.estimates_priors:
            thresholds = [name for name in self.tuned_options if name in _THRESHOLDS]
            if thresholds:
                cause = f"{option(thresholds[0])} holds for known shares of the classes"
                raise InputError(f"{cause}, and not for {option('priors', 'estimate')}. Give the priors.")
        if self.coverage_by_class and self.coverage is None:
            remedy = f"Add one, as in {option('coverage', 0.9)}."
            raise InputError(f"{option('coverage_by_class')} needs a coverage. {remedy}")

    @property
    def estimates_priors(self) -> bool:
        """Whether the priors are estimated from the rows being decided."""
        return isinstance(self.priors, str) and self.priors == "estimate"

    @property
    def has_costs(self) -> bool:
        """Whether the risk is other than the share of errors."""
        return self.costs_ is not None or self.reject_cost is not None

    @property
    def population(self) -> Population:
        """The population that this decision is for: rows with the classes in its priors, if it has any."""
        return Population(self.priors_)

    @property
    def rejects(self) -> bool:
        return self.reject_cost is not None or self.max_error is not None

    @property
    def point(self) -> OperatingPoint | None:
        """The option `operating_point`, parsed."""
        return None if self.operating_point is None else OperatingPoint.read(self.operating_point, self.classes_)

    @property
    def tuned_options(self) -> list[str]:
        """The names of the options in force that need held-out rows."""
        calibration = [] if self.calibration in (None, "none") else ["calibration"]
        return calibration + [name for name in _THRESHOLDS if getattr(self, name) is not None]

    def tune(self, rows: OutOfFold, counts: Tensor) -> Self:
        """Fit the calibration and the thresholds to held-out rows. Raise if what the options ask is out of reach."""
        if "calibration" in self.tuned_options:
            if len(rows) < FEWEST_ROWS and self.calibration != "auto":
                found = f"{option('calibration')} takes {FEWEST_ROWS} held-out rows or more, and there are {len(rows)}"
                raise InputError(f"{found}. Use more rows, or pass {option('calibration', 'auto')}.")
            calibrator = fitted_calibrator(str(self.calibration), self._for_calibration(rows, counts))
            if calibrator:
                self.calibrator_ = calibrator
        refitted = None if rows.refitted is None else self.log_posterior(rows.refitted.double(), counts)
        log_proba = self.log_posterior(rows.log_proba.double(), counts)
        self.set_thresholds(replace(rows, log_proba=log_proba, refitted=refitted))
        self.require_reached()
        return self

    def cross_fit(self, rows: OutOfFold, counts: Tensor) -> Tensor:
        """Return held-out rows' log-posteriors, each calibrated on other rows, and set the thresholds on the result."""
        _, calibrated = cross_calibrated(self.calibration or "none", self._for_calibration(rows, counts))
        log_proba = self._with_own_priors(calibrated, counts)
        if self.priors_ is not None:
            # A model that only predicts its fold's class shares now predicts the priors, but for rounding errors.
            # Those errors differ between folds and would rank the rows, so they are removed.
            equals_priors = (log_proba.exp() - self.priors_).abs().amax(1, keepdim=True) < 1e-6
            log_proba = torch.where(equals_priors, self.priors_.log().clamp(min=-1e32).to(log_proba.dtype), log_proba)
        if self.tuned_options:
            self.set_thresholds(replace(rows, log_proba=log_proba, refitted=None))
        return log_proba

    def _for_calibration(self, rows: OutOfFold, counts: Tensor) -> OutOfFold:
        """Return the held-out rows in the weights that the calibration is fitted with.

        Priors are applied after the calibration, by dividing out the class shares of training. So with priors, the rows
        are reweighted to those shares.
        """
        has_priors = self.priors_ is not None or self.estimates_priors
        return Population(counts.cpu().reshape(-1, len(self.classes_)).sum(0) if has_priors else None).of(rows)

    def set_thresholds(self, rows: OutOfFold) -> None:
        """Set the thresholds on held-out rows whose `log_proba` are this decision's posteriors.

        The saved model may spread its scores differently from the folds' models. If it would miss a requested rate even
        on these rows, which it has learnt from, the threshold is made more cautious until it does not.
        """
        results = self._thresholds(rows, {})
        if rows.refitted is not None:
            fold_thresholds = {name: each.threshold for name, each in results.items()}
            moved = self._thresholds(replace(rows, log_proba=rows.refitted), fold_thresholds)
            results |= {name: each for name, each in moved.items() if not (each.refusal or results[name].refusal)}
        self.thresholds_ = {name: each.threshold for name, each in results.items()}
        self._refusals = [each.refusal for each in results.values() if each.refusal]

    def _thresholds(self, rows: OutOfFold, boldest: dict[str, Any]) -> dict[str, ThresholdResult]:
        """Find the threshold of each option. It is at least as cautious as the option's entry in `boldest`, if any."""
        found: dict[str, ThresholdResult] = {}
        odds = log_odds(rows.log_proba).numpy()
        y = rows.y.numpy()
        weight = self.population.of(rows).weight.numpy()
        point = self.point
        if point:
            found["operating_point"] = point.threshold(odds, y, weight, boldest.get("operating_point"))
        if self.max_error is not None:
            decided = self._least_risk(rows.log_proba)[0].numpy()
            confidence = np.take_along_axis(odds, decided[:, None], 1)[:, 0]
            bound = self.max_error
            found["max_error"] = acceptance_threshold(confidence, decided != y, weight, bound, boldest.get("max_error"))
        if self.coverage is not None:
            by_class = bool(self.coverage_by_class)
            weight = rows.weight.numpy() if by_class else weight
            sets = coverage_thresholds(odds, y, weight, self.coverage, self.classes_, by_class)
            lowest = np.minimum(sets.threshold, boldest.get("coverage", math.inf))
            found["coverage"] = ThresholdResult(lowest.tolist(), sets.refusal)
        return found

    def require_reached(self) -> None:
        """Raise if a requested operating point, error bound or coverage was out of reach.

        A candidate in a search may fall short of what was asked, but the model that the user ends up with may not.
        """
        refusals = self.__dict__.get("_refusals")
        if refusals:
            raise InputError(refusals[0])

    def _threshold(self, name: str) -> Any:
        if not self.has("thresholds_"):
            raise InputError(f"{option(name)} has not been set on held-out rows. Give some to calibrate.")
        return self.thresholds_[name]

    def untuned(self) -> "Decision":
        """Return the Bayes rule alone: with no calibration, no thresholds and no estimation of priors."""
        other = Decision(self.priors_, self.costs, self.reject_cost)
        other.classes_ = self.classes_
        other.priors_ = self.priors_
        other.costs_ = self.costs_
        return other

    def settled(self, log_proba: Tensor, counts: Tensor) -> "Decision":
        """Return this decision with fixed priors: under priors="estimate", those estimated from these rows."""
        if not self.estimates_priors:
            return self
        other = copy.deepcopy(self)
        del other.priors_
        other.priors = other.priors_ = self.estimated_priors(self.calibrated(log_proba), counts)
        return other

    def portable(self) -> "Decision":
        """Return a copy whose options are plain values. A path to costs is replaced by the costs themselves."""
        other = copy.copy(self)
        other.priors = self.priors.to_dict() if isinstance(self.priors, pd.Series) else self.priors
        if isinstance(self.costs, str | os.PathLike | pd.DataFrame) and self.costs_ is not None:
            other.costs = pd.DataFrame(self.costs_.numpy(), self.classes_, self.classes_).to_dict("index")
        point = self.point
        if point:
            other.operating_point = {"class": point.name, point.aim: point.level}
        return other

    def _priors_for(self, log_posterior: Tensor, counts: Tensor) -> Tensor | None:
        return self.estimated_priors(log_posterior, counts) if self.estimates_priors else self.priors_

    def estimated_priors(self, log_posterior: Tensor, counts: Tensor) -> Tensor:
        """Return the (C,) maximum-likelihood class shares of the rows, and warn if they all but rule a class out."""
        priors = estimated_priors(log_posterior, counts)
        trained = _shares(counts.to(priors)).reshape(-1, len(priors)).mean(0)
        vanished = list(compress(self.classes_, (priors < _VANISHING_FRACTION * trained).tolist()))
        if vanished:
            caution(
                f"{option('priors', 'estimate')} finds next to no rows of {listing(vanished)}, which will hardly ever "
                "be predicted. Too few rows, or poor probabilities, have that effect too. Give the priors if you can."
            )
        return priors

    def cost_matrix(self, like: Tensor) -> Tensor:
        """Return the (C, C) costs in float64. `like` are any (N, C) scores, which give C and the device."""
        if self.costs_ is None:
            return 1 - torch.eye(like.shape[1], dtype=torch.float64, device=like.device)
        return self.costs_.to(like.device)

    def calibrated(self, log_proba: Tensor) -> Tensor:
        return self.calibrator_(log_proba) if self.has("calibrator_") else log_proba

    def log_posterior(self, log_proba: Tensor, counts: Tensor) -> Tensor:
        """Return a model's log-posteriors calibrated, and with the decision's priors."""
        return self._with_own_priors(self.calibrated(log_proba), counts)

    def _with_own_priors(self, log_posterior: Tensor, counts: Tensor) -> Tensor:
        """Replace the priors of training, which are the shares of `counts` (C,) or (N, C), by the decision's."""
        priors = self._priors_for(log_posterior, counts)
        if priors is None:
            return log_posterior
        counts = counts.to(log_posterior.device)
        shift = torch.where(priors.to(counts) > 0, (priors.to(counts) / _shares(counts)).log(), -1e32)
        adjusted = (log_posterior + torch.where(counts > 0, shift, 0)).log_softmax(1)
        return adjusted.to(log_posterior.dtype)

    def best(self, log_posterior: Tensor) -> np.ndarray:
        """Return the (N,) classes decided. NumPy is the quicker for few rows, and torch for many."""
        if self.costs_ is not None or self.operating_point is not None:
            return self.choose(log_posterior).decided.numpy()
        if log_posterior.shape[0] < 1000:
            return log_posterior.numpy().argmax(1)
        return log_posterior.max(1).indices.numpy()

    def _least_risk(self, log_posterior: Tensor) -> tuple[Tensor, Tensor]:
        """Return the class of least risk R(j | x) = sum_i costs[i, j] P(i | x), and that risk."""
        if self.costs_ is None:
            top_log_proba, decided = log_posterior.max(1)
            return decided, 1 - top_log_proba.double().exp()
        risk, decided = (log_posterior.double().exp() @ self.costs_.to(log_posterior.device)).min(1)
        return decided, risk

    def _at_operating_point(self, log_posterior: Tensor, target: int) -> tuple[Tensor, Tensor]:
        """Return the class and its chance of error: `target` if it passes the threshold, or else the best other."""
        is_called = log_odds(log_posterior)[:, target] >= self._threshold("operating_point")
        is_target = torch.arange(log_posterior.shape[1], device=log_posterior.device) == target
        decided = torch.where(is_called, target, log_posterior.masked_fill(is_target, -math.inf).argmax(1))
        return decided, 1 - log_posterior.gather(1, decided[:, None])[:, 0].double().exp()

    def choose(self, log_posterior: Tensor) -> Choices:
        """Return each row's class, the risk of deciding it, and whether to reject the row."""
        point = self.point
        if point:
            decided, risk = self._at_operating_point(log_posterior, point.target)
        else:
            decided, risk = self._least_risk(log_posterior)
        if self.max_error is not None:
            confidence = log_odds(log_posterior).gather(1, decided[:, None])[:, 0]
            return Choices(decided, risk, confidence < self._threshold("max_error"))
        # The margin accepts a risk that exceeds the cost only by rounding, as a share of votes may.
        max_risk = math.inf if self.reject_cost is None else self.reject_cost * (1 + 1e-6)
        return Choices(decided, risk, risk > max_risk)

    def sets(self, log_posterior: Tensor) -> Tensor:
        """Return (N, C): whether each class is in each row's prediction set."""
        if self.coverage is None:
            raise InputError("sets need a coverage. Call with_decision(coverage=0.9) first.")
        odds = log_odds(log_posterior)
        return odds >= odds.new_tensor(self._threshold("coverage"))

    def charged(self, y: Tensor, decided: Tensor, rejected: Tensor) -> Tensor:
        """Return what each decision really cost. A class that training never saw, -1, costs the worst error."""
        cost = (y != decided).double()
        if self.costs_ is not None:
            cost = torch.where(y < 0, self.costs_.max(), self.costs_[y, decided])
        return cost if self.reject_cost is None else torch.where(rejected, self.reject_cost, cost)

    def likelihood_ratio(self, log_proba: Tensor, counts: Tensor) -> tuple[Tensor, float]:
        """Return log p(x | second class) / p(x | first) from the model's own posteriors, and the threshold.

        The second class is decided where the ratio exceeds the threshold. If the labels are numerals, the second class
        is the one of greater value.
        """
        log_posterior = self.calibrated(log_proba)
        priors = self._priors_for(log_posterior, counts)
        priors = counts if priors is None else priors.to(counts)
        costs = self.cost_matrix(log_posterior)
        regret = torch.stack([costs[0, 1] - costs[0, 0], costs[1, 0] - costs[1, 1]]).clamp(min=0).to(counts)
        threshold = -float((priors * regret).log().diff())
        point = self.point
        if point:
            threshold += self._threshold("operating_point") * (1 if point.target else -1)
        ratio = log_posterior.double().diff()[:, 0] - float(counts.log().diff())
        sign = 1 if by_value(self.classes_) == [0, 1] else -1
        return sign * ratio, sign * threshold


def _shares(counts: Tensor) -> Tensor:
    return counts / counts.sum(-1, keepdim=True)


def estimated_priors(log_posterior: Tensor, counts: Tensor) -> Tensor:
    """Return the class shares that make the rows likeliest, by EM (Saerens, Latinne and Decaestecker, 2002)."""
    trained = _shares(counts.to(log_posterior.device))
    likelihood = torch.where(trained > 0, log_posterior.double().exp() / trained, 0)
    priors = trained.reshape(-1, trained.shape[-1]).mean(0)
    for _ in range(50):
        for _ in range(20):
            before = priors
            evidence = likelihood @ priors
            priors = priors * (likelihood.T @ evidence.reciprocal()) / len(likelihood)
        if (priors - before).abs().max() < 1e-8:
            break
    return priors.clamp(min=1e-12)
