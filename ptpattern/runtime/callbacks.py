"""The user's own Lightning callbacks, logger and torchmetrics, as a fit carries them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ptpattern.errors import InputError, caution, option

LOGGERS = ("tensorboard", "csv")


@dataclass(frozen=True)
class UserCallbacks:
    """The Lightning callbacks, logger and torchmetrics that the user has given in the option `trainer`."""

    callbacks: Sequence[Any] | None = None
    logger: Any = None  # a Lightning logger, or one of LOGGERS to write to `log_dir`
    log_dir: Path | str | None = None
    metrics: Mapping[str, Any] | None = None
    used: set = field(default_factory=set, compare=False)  # the names in `given` that some training has used

    @property
    def given(self) -> list[str]:
        """The names of the options that the user has set."""
        return [name for name in ("callbacks", "logger", "metrics") if getattr(self, name)]

    def check(self) -> None:
        if isinstance(self.logger, str) and self.logger not in LOGGERS:
            raise InputError(
                f"{option('logger', self.logger)} is unknown. Give tensorboard, csv or a Lightning logger."
            )
        if self.log_dir is not None and not (isinstance(self.logger, str) or self.callbacks):
            raise InputError(f"{option('log_dir')} is for the loggers tensorboard and csv. Name one, or leave it out.")
        not_metrics = [name for name, metric in (self.metrics or {}).items() if not hasattr(metric, "compute")]
        if not_metrics:
            raise InputError(f"in {option('metrics')}, {not_metrics[0]!r} is not a torchmetrics Metric. Give one.")

    def warn_if_idle(self, model: str) -> None:
        """Warn if the user has set an option that no training of the model has used."""
        idle = [name for name in self.given if name not in self.used]
        if idle:
            cause = "holds out no rows in training" if self.used else "is not trained by Lightning"
            caution(f"{option(idle[0])} has no effect, as {model} {cause}.")
