"""Whole jobs on an idle machine, and beside one process that loops."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import ptpattern as pp
from benchmarks.race import Row, Setting, spelt

_LOANS = Path(__file__).parents[1] / "examples" / "loans.csv"
_JOBS = {"train model=mlp": ["train", "model=mlp"], "compare, 900 loans": ["compare", f"data.path={_LOANS}"]}


def _timed(setting: Setting, arguments: list[str]) -> tuple[float, np.ndarray]:
    """Return a command's seconds, and its model's held-out log-probabilities."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "ptpattern", *arguments, f"device={setting.device}", f"output_dir={folder}"]
        seconds = setting.timed(partial(subprocess.run, command, check=True, capture_output=True))[0]
        return seconds, pp.load(folder).held_out_.log_proba.numpy()


def rows(setting: Setting) -> Iterator[Row]:
    for work, arguments in _JOBS.items():
        idle, answers = _timed(setting, arguments)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as loop:
            try:
                busy, others = _timed(setting, arguments)
            finally:
                loop.kill()
        times = {"idle": spelt(idle), "busy": spelt(busy), "ratio": f"{busy / idle:.2f}"}
        yield {"work": work, **times, "same model": "yes" if np.array_equal(answers, others) else "no"}
