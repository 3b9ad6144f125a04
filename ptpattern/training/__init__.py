"""Training through one Lightning module."""

from ptpattern.training.task import History, TrainingTask


def train(task: TrainingTask) -> History:
    """Run a task under Lightning, which takes seconds to import, and so is imported only here."""
    from ptpattern.training.trainer import run_task

    return run_task(task)
