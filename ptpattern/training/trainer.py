"""Running the Lightning module inside someone else's program: quietly, and leaving no global state behind."""

import logging
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException

from ptpattern.errors import InputError, described, option, quiet
from ptpattern.runtime import progress_bar
from ptpattern.runtime.process import ONE_AT_A_TIME
from ptpattern.training.callbacks import FitCallbacks
from ptpattern.training.checkpoints import Checkpoints
from ptpattern.training.lightning_module import TrainingModule
from ptpattern.training.placement import placement
from ptpattern.training.task import History, TrainingTask

_IDLE: dict[tuple[torch.device, bool], Trainer] = {}


def run_task(task: TrainingTask) -> History:
    run = task.run
    with _contained(run.device), torch.enable_grad(), progress_bar("training", task.rounds, run.progress) as show:
        watch = FitCallbacks(run.tools, run) if run.tools else None
        with torch.device(run.device):
            module = TrainingModule(task, watch)
        saver = Checkpoints(module, Path(run.checkpoints), run.checkpoint_seconds) if run.checkpoints else None

        def after_round() -> None:
            if saver:
                saver.after_round()
            run.check_time()
            show(len(module.history), f"loss {module.history[-1]['loss']:.4f}")

        module.after_round = after_round
        with _trainer_for(task, watch) as trainer:
            _fit(trainer, module, [saver] if saver else [])
    module.release()
    task.zero_grad()
    return module.history


def _fit(trainer: Trainer, module: TrainingModule, callbacks: list[Callback]) -> None:
    interruption = _Interruption()
    trainer.callbacks = [interruption, *callbacks, *trainer.callbacks]  # type: ignore[attr-defined]
    try:
        trainer.fit(module)
    except SystemExit:  # Lightning turns Ctrl-C into an exit, and SIGTERM into a successful one
        if isinstance(interruption.cause, SIGTERMException):
            raise SystemExit(128 + signal.SIGTERM) from None
        raise interruption.cause or KeyboardInterrupt from None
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
    idle = {} if run.distributed or watch else _IDLE  # a process group may not outlive the fit
    callbacks = watch.callbacks if watch else []
    trainer = idle.pop((run.device, is_mixed), None) or Trainer(
        **placement(task, is_mixed),
        max_epochs=task.rounds if watch else -1,  # the module says when to stop, but callbacks plan by this
        default_root_dir=watch.folder if watch else None,
        callbacks=list(callbacks),
        logger=(watch and watch.logger) or False,
        log_every_n_steps=1,
        limit_val_batches=int(bool(watch)),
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


class _Interruption(Callback):
    cause: BaseException | None = None

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self.cause = exception


@contextmanager
def _contained(device: torch.device) -> Iterator[None]:
    """Silence Lightning's banners and advice, and undo what it does to signal handlers."""
    with ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        stack.enter_context(ONE_AT_A_TIME)  # as the levels of the loggers are global
        stack.enter_context(quiet(Warning, r"lightning|torch\.(distributed|nn\.parallel|autograd)"))
        undo: Callable[..., Any] = stack.callback
        for logger in map(logging.getLogger, ("lightning.pytorch", "lightning.fabric")):
            undo(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if (handler := signal.getsignal(number)) is not None:
                    undo(signal.signal, number, handler)
        yield
