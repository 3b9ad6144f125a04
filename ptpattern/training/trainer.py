"""Running the Lightning module inside someone else's program: quietly, and leaving no global state behind."""

import logging
import signal
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.loggers.logger import DummyLogger
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException
from lightning.pytorch.utilities.warnings import PossibleUserWarning

from ptpattern.errors import InputError, described, option, quiet
from ptpattern.runtime import progress_bar
from ptpattern.runtime.process import ONE_AT_A_TIME
from ptpattern.runtime.progress import Show
from ptpattern.training.callbacks import FitCallbacks
from ptpattern.training.checkpoints import Checkpoints
from ptpattern.training.lightning_module import module_for
from ptpattern.training.placement import placement
from ptpattern.training.rounds import FirstRound, Rounds
from ptpattern.training.task import History, TrainingTask

# The loggers through which Lightning prints its banners.
_TALKATIVE = (
    "lightning.fabric.utilities.rank_zero",
    "lightning.pytorch.utilities.rank_zero",
    "lightning.pytorch.trainer.connectors.signal_connector",
)
_IDLE: dict[tuple[torch.device, bool], Trainer] = {}  # Trainers for reuse, by device and mixed precision


def run_task(task: TrainingTask) -> History:
    """Train a task, resuming from a checkpoint if one belongs to it, and return the history of its rounds."""
    run = task.run
    with _without_side_effects(task), torch.enable_grad(), progress_bar("training", task.rounds, run.progress) as show:
        fit_callbacks = FitCallbacks(run.user_callbacks, run) if run.user_callbacks else None
        checkpoints = None
        resumes = False
        if run.checkpointing:
            checkpoints = Checkpoints(task, run.checkpointing, fit_callbacks.settings() if fit_callbacks else None)
            if checkpoints.found:
                resumes = checkpoints.belong_to(_try_first_round(task))
        try:
            history = _train(Rounds(task, fit_callbacks), show, checkpoints, resumes)
        except (KeyboardInterrupt, SystemExit):
            if checkpoints:
                checkpoints.write()
            raise
    task.zero_grad()
    return history


def _try_first_round(task: TrainingTask) -> Rounds:
    """Run the first round as a trial, and return its record. It leaves no trace in the task, a log or a file."""
    given = task.run.user_callbacks
    fit_callbacks = None
    if given:
        fit_callbacks = FitCallbacks(replace(given, logger=DummyLogger() if given.logger else None), task.run)
    trial = FirstRound(task, fit_callbacks)
    with task.undoing(), quiet(UserWarning, "lightning"):
        _train(trial, lambda done, remark: None)
    return trial


def _train(rounds: Rounds, show: Show, checkpoints: Checkpoints | None = None, resumes: bool = False) -> History:
    """Run one fit of a Trainer."""
    task = rounds.task

    def after_round() -> None:
        show(len(rounds.history), f"loss {rounds.history[-1]['loss']:.4f}")

    rounds.after_round = after_round
    training = _TrainingBatches(lambda: rounds.task.batches(len(rounds.history)), task.epoch_steps)
    with module_for(task) as module:
        validation = _Batches(*task.validation_batches())
        with _trainer_for(task, rounds.fit_callbacks, validates=validation.count > 0, resumes=resumes) as trainer:
            trainer.callbacks = [rounds, *trainer.callbacks]  # type: ignore[attr-defined]
            if checkpoints:
                trainer.strategy.checkpoint_io = checkpoints
                training.between_epochs = partial(checkpoints.between_rounds, trainer, rounds)
            resumed = None
            if checkpoints and resumes:
                checkpoints.restore(rounds, module)
                resumed = checkpoints.path
            with _plain_errors(trainer, rounds):
                trainer.fit(module, training, validation, ckpt_path=resumed)
            rounds.is_finished = True
            if checkpoints:
                checkpoints.after_training(trainer, rounds)
    training.between_epochs = None
    rounds.release()
    return rounds.history


@dataclass
class _Batches:
    """Batches that are made anew each time they are iterated."""

    make: Callable[[], Iterable[Any]]
    count: int  # 0 if it is not known

    def __iter__(self) -> Iterator[Any]:
        return iter(self.make())

    def __len__(self) -> int:
        if not self.count:
            raise NotImplementedError  # which Lightning takes for an unknown length
        return self.count


@dataclass
class _TrainingBatches(_Batches):
    """The training batches, which call `between_epochs`.

    They pose as their own sampler, since `set_epoch` is all that Lightning calls between two epochs. A checkpoint from
    a callback's `on_train_epoch_end` would lack that epoch's step of `ReduceLROnPlateau`.
    """

    between_epochs: Callable[[], None] | None = None

    @property
    def sampler(self) -> Self:
        return self

    def set_epoch(self, epoch: int) -> None:
        if epoch and self.between_epochs:
            self.between_epochs()


@contextmanager
def _plain_errors(trainer: Trainer, rounds: Rounds) -> Iterator[None]:
    """Re-raise interrupts as they arrived, and turn errors in Lightning's own callbacks into an `InputError`."""
    try:
        yield
    except SystemExit:  # Lightning turns Ctrl-C into an exit, and SIGTERM into a successful one
        if isinstance(rounds.cause, SIGTERMException):
            raise SystemExit(128 + signal.SIGTERM) from None
        raise rounds.cause or KeyboardInterrupt from None
    except (MisconfigurationException, RuntimeError) as error:
        if "lightning/pytorch/callbacks/" in Path(traceback.extract_tb(error.__traceback__)[-1].filename).as_posix():
            raise InputError(f"one of {option('callbacks')} cannot work here: {described(error)}") from error
        raise
    if trainer.received_sigterm:
        raise SystemExit(128 + signal.SIGTERM)


@contextmanager
def _trainer_for(
    task: TrainingTask, fit_callbacks: FitCallbacks | None, validates: bool, resumes: bool
) -> Iterator[Trainer]:
    """Provide a Trainer. Making one takes longer than a small fit, so one that has ended cleanly is reused."""
    run = task.run
    is_mixed = run.precision == "bf16" and task.minibatch
    has_hooks = bool(fit_callbacks) or task.is_automatic  # the user's module may have hooks
    # These fits get a Trainer of their own. A process group, for one, may not outlive the fit.
    idle = {} if run.distributed or has_hooks or resumes else _IDLE
    callbacks = fit_callbacks.new_callbacks() if fit_callbacks else []
    trainer = idle.pop((run.device, is_mixed), None) or Trainer(
        **placement(task, is_mixed),
        max_epochs=task.rounds if has_hooks else -1,  # `Rounds` decides when to stop, but callbacks read this
        default_root_dir=fit_callbacks.folder if fit_callbacks else None,
        callbacks=list(callbacks),
        logger=(fit_callbacks and fit_callbacks.logger) or False,
        log_every_n_steps=1,
        limit_val_batches=float(has_hooks and validates),
        num_sanity_val_steps=0,
        inference_mode=False,
        use_distributed_sampler=False,
        enable_checkpointing=any(isinstance(callback, Checkpoint) for callback in callbacks),
        enable_progress_bar=any(isinstance(callback, ProgressBar) for callback in callbacks),
        enable_model_summary=False,
    )
    yield trainer
    trainer.callbacks = []  # type: ignore[attr-defined]
    trainer.optimizers = []
    trainer.strategy.checkpoint_io = TorchCheckpointIO()
    trainer.fit_loop.epoch_progress.reset()  # or the next fit would go on from this one, and skip its first batch
    idle[run.device, is_mixed] = trainer


@contextmanager
def _without_side_effects(task: TrainingTask) -> Iterator[None]:
    """Silence Lightning's banners and its advice on the Trainer, and undo what it does to signal handlers.

    Its warnings about the user's module and callbacks still reach the user.
    """
    device = task.run.device
    with ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        stack.enter_context(ONE_AT_A_TIME)  # as the loggers are global
        stack.enter_context(quiet(PossibleUserWarning))
        stack.enter_context(quiet(FutureWarning, "lightning"))  # about Lightning's own use of torch
        if not task.is_automatic:  # the package's own task may have no optimizer, and gradients that DDP has to copy
            stack.enter_context(quiet(UserWarning, "lightning.pytorch.core.optimizer|torch.autograd"))
        undo: Callable[..., Any] = stack.callback
        for logger in map(logging.getLogger, _TALKATIVE):
            undo(setattr, logger, "disabled", logger.disabled)
            logger.disabled = True  # setting a level would visit every logger of the program
        if threading.current_thread() is threading.main_thread():
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                handler = signal.getsignal(signal_number)
                if handler is not None:
                    undo(signal.signal, signal_number, handler)
        yield
