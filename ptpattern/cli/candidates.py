"""The settings of each row of a leaderboard, which `compare` writes for `train like=RUN model=NAME`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ptpattern.cli.folder import write_file
from ptpattern.errors import InputError
from ptpattern.saving import model_file
from ptpattern.selection.search import Trial

CANDIDATES = "candidates.safetensors"

_SETTINGS = ("model", "features", "finetuning", "priors", "calibration")  # the options of `Classifier` that vary


def write_candidates(trials: Sequence[Trial], folder: Path) -> None:
    """Write the models and steps, not fitted, in the format of a model file."""
    rows = {trial.name: {name: getattr(trial.classifier, name) for name in _SETTINGS} for trial in trials}
    write_file(folder / CANDIDATES, model_file.serialize({"candidates": rows}))


def read_candidates(run: str) -> dict[str, dict[str, Any]]:
    """Return the settings of a comparison's rows, by their names."""
    file = model_file.located(run).with_name(CANDIDATES)
    if not file.exists():
        cause = f"like={run} has no {CANDIDATES}, in which compare now keeps the settings of its rows"
        raise InputError(f"{cause}. Run compare again, or leave out model to repeat the winner.")
    return model_file.read(file, lambda content: content["candidates"])
