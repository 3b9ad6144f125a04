"""Images, sound and text: the commands' test accuracy, and the time that embedding takes."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import transformers
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import ptpattern as pp
from benchmarks.race import Row, Setting, spelt
from ptpattern.media.files import read_bytes
from ptpattern.media.images import decoded_image, in_8_bits

_IMAGES = "facebook/dinov2-small"
_TEXTS = "sentence-transformers/all-MiniLM-L6-v2"
_TASKS = [  # the training rows, the test rows, and the encoder
    ("banking77_train.csv", "banking77_test.csv", _TEXTS),
    ("cifar10_subset.zip/train", "cifar10_subset.zip/test", _IMAGES),
    ("spoken_digits.zip", None, None),
]
_TIMED = {"text": 2048, "image": 128}  # rows
_BATCH = 32


def _bare_loop(network: Any, processor: Any, cells: list[str], kind: str) -> np.ndarray:
    vectors = []
    with torch.inference_mode():
        for batch in (cells[start : start + _BATCH] for start in range(0, len(cells), _BATCH)):
            if kind == "text":
                tokens = processor(batch, padding=True, truncation=True, return_tensors="pt")
                states = network(**tokens).last_hidden_state * tokens["attention_mask"][:, :, None]
                vectors.append(torch.nn.functional.normalize(states.sum(1)))
            else:
                images = [in_8_bits(decoded_image(read_bytes(path), path)) for path in batch]
                vectors.append(network(**processor(images=images, return_tensors="pt")).last_hidden_state[:, 0])
    return torch.cat(vectors).numpy()


def _uncached(encoder: pp.Embed, cells: list[str], device: torch.device) -> np.ndarray:
    with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, XDG_CACHE_HOME=empty):
        return encoder.vectors(cells, device, False)


def _embedding_time(setting: Setting, train: Path, name: str) -> Row:
    kind = "text" if name == _TEXTS else "image"
    cells = list(map(str, pp.read_table(train)[0].iloc[:, 0].sample(_TIMED[kind], random_state=0)))
    reader = transformers.AutoTokenizer if kind == "text" else transformers.AutoImageProcessor
    bare = partial(_bare_loop, transformers.AutoModel.from_pretrained(name), reader.from_pretrained(name), cells, kind)
    ours = partial(_uncached, pp.Embed(name).settle(cells, kind, len(cells)), cells, setting.device)
    agree = partial(np.allclose, atol=1e-3)
    return setting.race(f"embedding {len(cells):,} rows by {name}", ours, {"a bare batched loop": bare}, agree)


def _tuned_logistic(saved: Any, train: Path, test: Path) -> float:
    """Return the test accuracy of scikit-learn's, on the vectors that the saved model has cached."""
    X, y = pp.read_table(train)
    X_test, y_test = pp.read_table(test)
    search = GridSearchCV(LogisticRegression(max_iter=1000), {"C": np.logspace(-3, 3, 7)}, cv=3)
    return search.fit(saved.schema_.encode(X).numpy(), y).score(saved.schema_.encode(X_test).numpy(), y_test)


def _accuracy(setting: Setting, train: Path, test: Path | None, name: str | None) -> Row:
    words = [f"data.path={train}", f"device={setting.device}", "report=false"]
    words += [f"data.test_path={test}", "features=embed", f"features.name={name}"] if name else []
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        command = [sys.executable, "-m", "ptpattern", "compare", *words, f"output_dir={folder}"]
        subprocess.run(command, check=True, stdout=sys.stderr)
        seconds = time.perf_counter() - start
        result = json.loads(Path(folder, "result.json").read_bytes())
        peer = f"{_tuned_logistic(pp.load(folder), train, test):.2%}" if test else ""
    accuracy = (result["test"] or result["validation"])["accuracy"]
    own = {"winner": result["model"], "ptpattern": f"{accuracy:.2%}, {spelt(seconds)}"}
    return {"data": str(train.relative_to(setting.data / "media")), **own, "tuned logistic regression": peer}


def rows(setting: Setting) -> Iterator[Row]:
    folder = setting.data / "media"
    if folder.is_dir():
        yield from (_embedding_time(setting, folder / train, name) for train, _, name in _TASKS if name)
        yield from (_accuracy(setting, folder / train, test and folder / test, name) for train, test, name in _TASKS)
