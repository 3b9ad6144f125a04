"""Running the Lightning module inside someone else's program: quietly, and leaving no global state behind."""

import logging
import signal
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException

from ptpattern.errors import InputError, described, option, quiet
from ptpattern.runtime import progress_bar
from ptpattern.runtime.process import ONE_AT_A_TIME
from ptpattern.training.callbacks import FitCallbacks
from ptpattern.training.checkpoints import Checkpoints
from ptpattern.training.lightning_module import module_for
from ptpattern.training.placement import placement
from ptpattern.training.rounds import Rounds
from ptpattern.training.task import History, TrainingTask

_TALKATIVE = (
    "lightning.fabric.utilities.rank_zero",
    "lightning.pytorch.utilities.rank_zero",
    "lightning.pytorch.trainer.connectors.signal_connector",
)
_IDLE: dict[tuple[torch.device, bool], Trainer] = {}


def run_task(task: TrainingTask) -> History:
    run = task.run
    with _contained(run.device), torch.enable_grad(), progress_bar("training", task.rounds, run.progress) as show:
        watch = FitCallbacks(run.tools, run) if run.tools else None
        rounds = Rounds(task, watch)
        saver = Checkpoints(rounds, Path(run.checkpoints), run.checkpoint_seconds) if run.checkpoints else None

        def after_round() -> None:
            if saver:
                saver.after_round()
            run.check_time()
            show(len(rounds.history), f"loss {rounds.history[-1]['loss']:.4f}")

        rounds.after_round = after_round
        with module_for(task) as module, _trainer_for(task, watch) as trainer:
            trainer.callbacks = [rounds, *filter(None, [saver]), *trainer.callbacks]  # type: ignore[attr-defined]
            _fit(trainer, module, rounds)
    rounds.release()
    task.zero_grad()
    return rounds.history


@dataclass
class _Batches:
    """Makes them anew each time it is iterated."""

    make: Callable[[], Iterable[Any]]
    count: int  # 0 if it is not known

    def __iter__(self) -> Iterator[Any]:
        return iter(self.make())

    def __len__(self) -> int:
        if not self.count:
            raise NotImplementedError
        return self.count


def _fit(trainer: Trainer, module: LightningModule, rounds: Rounds) -> None:
    training = _Batches(lambda: rounds.task.batches(len(rounds.history)), rounds.task.epoch_steps)
    validation = _Batches(*rounds.task.validation_batches())
    try:
        trainer.fit(module, training, validation if validation.count else [])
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
def _trainer_for(task: TrainingTask, watch: FitCallbacks | None) -> Iterator[Trainer]:
    """Lend a Trainer. Making one takes longer than a small fit, so one that has ended well serves the next fit too."""
    run = task.run
    is_mixed = run.precision == "bf16" and task.minibatch
    is_watched = bool(watch) or task.is_automatic  # the user's module may have hooks
    idle = {} if run.distributed or is_watched else _IDLE  # a process group may not outlive the fit
    callbacks = watch.callbacks if watch else []
    trainer = idle.pop((run.device, is_mixed), None) or Trainer(
        **placement(task, is_mixed),
        max_epochs=task.rounds if is_watched else -1,  # `Rounds` says when to stop, but callbacks plan by this
        default_root_dir=watch.folder if watch else None,
        callbacks=list(callbacks),
        logger=(watch and watch.logger) or False,
        log_every_n_steps=1,
        limit_val_batches=float(is_watched),
        num_sanity_val_steps=0,
        inference_mode=False,
        use_distributed_sampler=False,
        enable_checkpointing=any(isinstance(callback, Checkpoint) for callback in callbacks),
        enable_progress_bar=any(isinstance(callback, ProgressBar) for callback in callbacks),
        enable_model_summary=False,
    )
    yield trainer
    trainer.callbacks, trainer.optimizers = [], []  # type: ignore[attr-defined]
    trainer.should_stop = False  # which Lightning 2.5.0 leaves set, so that the next fit would not train
    trainer.fit_loop.epoch_progress.reset()  # or the next fit would go on from this one, and skip its first batch
    idle[run.device, is_mixed] = trainer


@contextmanager
def _contained(device: torch.device) -> Iterator[None]:
    """Silence Lightning's banners and advice, and undo what it does to signal handlers."""
    with ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        stack.enter_context(ONE_AT_A_TIME)  # as the loggers are global
        stack.enter_context(quiet(Warning, r"lightning|torch\.(distributed|nn\.parallel|autograd)"))
        undo: Callable[..., Any] = stack.callback
        for logger in map(logging.getLogger, _TALKATIVE):
            undo(setattr, logger, "disabled", logger.disabled)
            logger.disabled = True  # setting a level would visit every logger of the program
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if (handler := signal.getsignal(number)) is not None:
                    undo(signal.signal, number, handler)
        yield
