"""The metric that chose the winner, and how the headline, the tables and the plots display it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ptpattern.metrics.evaluation import Evaluation
from ptpattern.runtime.quantities import percent

_SHARES = ("accuracy", "recall", "false_alarms")  # these read best as percentages
_IN_EVERY_TABLE = ("risk", "accuracy")  # every ranked table has these metrics' intervals
_LOSSES = ("risk", "log_loss", "brier", "false_alarms")


def metric_of(table: pd.DataFrame) -> str | None:
    """Return the column that a table is ranked by, unless it goes by risk."""
    return table["metric"].dropna().iloc[0] if "metric" in table else None


@dataclass(frozen=True)
class Measure:
    """The metric to display: the chosen one, or accuracy in place of a risk that only counts errors."""

    name: str

    @classmethod
    def of(cls, evaluation: Evaluation) -> Self:
        name = evaluation.scorer.name
        return cls("accuracy" if name == "risk" and not evaluation.decision.has_costs else name)

    @classmethod
    def of_table(cls, table: pd.DataFrame) -> Self:
        has_costs = "risk_low" in table and not np.allclose(table["risk"].dropna(), 1 - table["accuracy"].dropna())
        return cls(metric_of(table) or ("risk" if has_costs else "accuracy"))

    @property
    def is_share(self) -> bool:
        return self.name in _SHARES

    @property
    def is_loss(self) -> bool:
        return self.name in _LOSSES

    @property
    def title(self) -> str:
        titles = {"accuracy": "rows right", "risk": "risk: the mean cost of a row", "false_alarms": "false positives"}
        return titles.get(self.name, self.name)

    @property
    def ends(self) -> list[str]:
        """The columns of a ranked table that hold its interval."""
        if self.name in _IN_EVERY_TABLE:
            return [f"{self.name}_low", f"{self.name}_high"]
        return ["interval_low", "interval_high"]

    def is_worse(self, table: pd.DataFrame) -> pd.Series:
        """Mark the lines of a ranked table that differ measurably from the winner's, and not for the better."""
        lead = (table[self.name] - table[self.name].iloc[0]) * (-1 if self.is_loss else 1)
        return table["differs"].fillna(False) & ~(lead > 0)

    def interval(self, metrics: Mapping[str, Any]) -> Sequence[float]:
        return metrics.get(f"{self.name}_interval") or metrics["interval"]

    def expected(self, metrics: Mapping[str, Any]) -> float:
        """Return the value to expect on new rows: the one corrected for selection bias, if there is one."""
        return expected_figure(metrics, self.name)

    def expected_interval(self, metrics: Mapping[str, Any]) -> Sequence[float]:
        """Return the corrected interval. If the risk chose the winner, it is turned into an interval of accuracy."""
        low, high = metrics["corrected_interval"]
        is_of_risk = self.name == "accuracy" and "metric" not in metrics
        return (1 - high, 1 - low) if is_of_risk else (low, high)

    def cell(self, value: float) -> str:
        """Return a value as a table shows it."""
        if self.is_share:
            return percent(value)
        return f"{value:.3g}" if self.name == "risk" else f"{value:.4g}"

    def span(self, low: float, high: float) -> str:
        """Return an interval as text."""
        return f"{self.cell(low).removesuffix(' %')} to {self.cell(high)}"

    def phrase(self, value: float) -> str:
        """Return a value of this measure in words.

        >>> [Measure(name).phrase(0.25) for name in ("accuracy", "risk", "auroc")]
        ['25.0 % right', 'a risk of 0.25 a row', 'auroc 0.25']
        """
        forms = {
            "accuracy": "{} right",
            "risk": "a risk of {} a row",
            "recall": "{} recall",
            "false_alarms": "{} false positives",
        }
        return forms.get(self.name, f"{self.name} {{}}").format(self.cell(value))


def expected_figure(metrics: Mapping[str, Any], name: str) -> float:
    """Return one metric of a validation, corrected for the luck of a choice if there was one."""
    return metrics.get(f"corrected_{name}", metrics[name])
