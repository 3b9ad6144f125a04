"""The user's callbacks, logger and metrics in one training."""

import copy
import inspect
import itertools
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from lightning.pytorch import Callback
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger
from torch import Tensor

from ptpattern.errors import InputError, described, option
from ptpattern.runtime import Run, accessing
from ptpattern.runtime.callbacks import UserCallbacks

# Each callback's attributes as they were when it was first seen.
_FIRST_STATES: WeakKeyDictionary[Callback, dict[str, Any]] = WeakKeyDictionary()


class FitCallbacks:
    """The user's callbacks, metrics and logger, made ready for one training."""

    def __init__(self, given: UserCallbacks, run: Run) -> None:
        self.given = given
        self.run = run
        self.metrics = {name: metric.clone().to(run.device) for name, metric in (given.metrics or {}).items()}
        self.name = "final" if run.fold is None else f"fold_{run.fold}"
        self.folder = Path(given.log_dir, self.name).expanduser() if given.log_dir else None  # for callbacks' files
        self.logger = self._logger() if run.leads else None
        given.used.update(("callbacks", "logger"))

    def new_callbacks(self) -> list[Callback]:
        return [self._reset(callback) for callback in self.given.callbacks or ()]

    def settings(self) -> list[tuple[str, dict[str, Any]]]:
        """Return the names and attributes of the callbacks that help to identify a training's checkpoint.

        These are Lightning's own callbacks whose state a checkpoint would restore, such as `EarlyStopping`.
        """
        stateful = (each for each in self.new_callbacks() if _comes_from_lightning(each) and each.state_dict())
        return [(type(each).__name__, vars(each)) for each in stateful if not isinstance(each, Checkpoint)]

    def _reset(self, callback: Any) -> Callback:
        """Return a callback in the state in which it was first seen.

        What a callback has learnt in one training, such as a best score, must not count in the next.
        """
        if not isinstance(callback, Callback):
            raise InputError(f"{option('callbacks')} has a {type(callback).__name__}. Give those of lightning.pytorch.")
        state = callback.state_dict()
        if not (state or _comes_from_lightning(callback)):  # Lightning's callbacks keep state outside `state_dict` too
            return callback
        if callback not in _FIRST_STATES:
            _FIRST_STATES[callback] = copy.deepcopy(vars(callback))
        first_state = _FIRST_STATES[callback]
        # The constructor's options keep their present values, as the user may have changed them between fits.
        option_names = inspect.signature(type(callback)).parameters.keys() - state.keys()
        options = {name: getattr(callback, name) for name in option_names if first_state.get(name) is not None}
        fresh = callback if self.run.fold is None else copy.copy(callback)
        fresh.__dict__ = copy.deepcopy(first_state) | options
        return fresh

    def _logger(self) -> Logger | None:
        logger = self.given.logger
        folder = Path(self.given.log_dir or "logs").expanduser()
        if not isinstance(logger, str | Logger | None):
            raise InputError(f"{option('logger')} is a {type(logger).__name__}. Give one of lightning.pytorch.loggers.")
        if not isinstance(logger, str):
            return logger
        if logger == "tensorboard" and not (find_spec("tensorboard") or find_spec("tensorboardX")):
            raise InputError(
                "that logger needs its extra. Install it: pip install '.[tensorboard]' in the ptpattern folder."
            )
        names = itertools.chain([self.name], (f"{self.name}_{count}" for count in itertools.count(2)))
        name = next(name for name in names if not (folder / name).exists())
        with accessing(folder, "write"):
            (folder / name).mkdir(parents=True)
        if logger == "csv":
            return CSVLogger(folder, name="", version=name)
        return TensorBoardLogger(folder, name="", version=name, default_hp_metric=False)

    def measured(self, log_posterior: Tensor, y: Tensor) -> dict[str, float]:
        """Return the user's metrics of held-out rows."""
        values = {}
        probabilities = log_posterior.float().exp()
        self.given.used.add("metrics")
        for name, metric in self.metrics.items():
            metric.reset()
            try:
                metric.update(probabilities[:, 1] if type(metric).__name__.startswith("Binary") else probabilities, y)
                values[f"validation_{name}"] = float(metric.compute())
            except (RuntimeError, TypeError, ValueError) as error:
                takes = "the probabilities (N, C) and the class indexes, and give one number"
                raise InputError(f"the metric {name} must take {takes}. It raised {described(error)}") from error
        return values

    def log(self, values: dict[str, float], epoch: int) -> None:
        """Send an epoch's metrics to the logger. In the user's own logger, a fold's are prefixed with its name."""
        if self.logger:
            is_shared = self.logger is self.given.logger and self.run.fold is not None
            prefix = f"{self.name}/" if is_shared else ""
            self.logger.log_metrics({prefix + name: value for name, value in values.items()} | {"epoch": epoch}, epoch)


def _comes_from_lightning(callback: Callback) -> bool:
    """Say whether a callback is one of Lightning's own, or a subclass of one."""
    return any(base.__module__.startswith("lightning.") for base in {*type(callback).__mro__} - {Callback})


def as_logged(values: dict[str, float]) -> dict[str, float]:
    """Return a round's metrics under the names usual in Lightning, such as `train_loss` and `val_accuracy`."""
    names = {"loss": "train_loss", "step": "steps"}
    logged = {names.get(name, name.replace("validation_", "val_", 1)): value for name, value in values.items()}
    return ({"val_accuracy": 1 - logged["val_error"]} if "val_error" in logged else {}) | logged
