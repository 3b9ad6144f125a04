"""Reading a CSV file of 50 MB."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import ptpattern as pp
from benchmarks.race import Row, Setting


def _frames() -> Iterator[tuple[str, pd.DataFrame]]:
    random = np.random.default_rng(0)
    yield "20 floats of 17 digits", pd.DataFrame(random.normal(size=(127_000, 20)))
    yield "20 floats of 4 decimals", pd.DataFrame(random.normal(size=(333_000, 20)).round(4))
    yield "64 integers", pd.DataFrame(random.integers(17, size=(320_000, 64)))
    words = random.choice(["oak", "elm", "silver birch", "yew", "hornbeam"], size=(455_000, 4))
    numbers = random.normal(size=(len(words), 11)).round(4)
    yield "11 numbers and 4 symbols", pd.concat(map(pd.DataFrame, (numbers, words)), axis=1, ignore_index=True)


def rows(setting: Setting) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, frame in _frames():
            frame.add_prefix("x").assign(label=frame.index % 3).to_csv(path, index=False)
            yield setting.race(
                f"reading {path.stat().st_size / 1e6:.0f} MB of CSV, {name}",
                partial(pp.read_table, path, target="label"),
                {"pandas": partial(pd.read_csv, path)},
                lambda a, b: np.allclose(a[0].select_dtypes("number"), b.drop(columns="label").select_dtypes("number")),
            )
