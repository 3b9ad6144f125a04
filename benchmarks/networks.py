"""The MLP: time to a peer's accuracy, and steps against a bare loop."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.neural_network import MLPClassifier
from skorch import NeuralNetClassifier
from torch import nn

import ptpattern as pp
from benchmarks.race import Job, Row, Setting
from benchmarks.tables import Split, blobs, public_arrays

_BATCH = 256


def _network(inputs: int, classes: int) -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(inputs, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, classes))


def _ours(setting: Setting, **options: Any) -> pp.Classifier:
    plain: dict[str, Any] = {"members": 1, "bins": 0, "input_dropout": 0, "sparsity": 0, "early_stopping": False}
    model = pp.MLP(width=256, depth=2, batch_size=_BATCH, **plain, **options)
    return pp.Classifier(model, device=str(setting.device))


def _to_accuracy(setting: Setting, name: str, split: Split) -> Row:
    x, y, x_test, y_test = split

    def accuracy(fitted: Any) -> float:
        return (fitted.predict(x_test) == y_test).mean()

    def skorch(epochs: int) -> Job:
        options = {
            "optimizer": torch.optim.AdamW,
            "optimizer__fused": True,
            "lr": 0.003,
            "iterator_train__shuffle": True,
        }
        options |= {"max_epochs": epochs, "batch_size": _BATCH, "train_split": None, "verbose": 0}
        loss = nn.CrossEntropyLoss
        return lambda: NeuralNetClassifier(_network(x.shape[1], y.max() + 1), criterion=loss, **options).fit(x, y)

    def shortest(jobs: Iterator[Job]) -> Job:
        return next(job for job in jobs if accuracy(job()) >= goal)

    scikit = partial(MLPClassifier(random_state=0).fit, x, y)
    goal = accuracy(scikit())
    lengths = [round(1.2**power) for power in range(4, 30)]
    return setting.race(
        f"MLP, {name}, to MLPClassifier's accuracy of {goal:.1%}",
        shortest(partial(_ours(setting, epochs=epochs).fit, x, y) for epochs in lengths),
        {"scikit-learn": scikit, "skorch": shortest(map(skorch, lengths))},
        lambda a, b: min(accuracy(a), accuracy(b)) >= goal,
    )


def _steps(setting: Setting, epochs: int = 16) -> Row:
    (x, x_test), (y, y_test) = (np.split(part, [125 * _BATCH]) for part in blobs(150 * _BATCH, 16, 26, apart=5))
    rows = torch.from_numpy(x).to(setting.device)
    labels = torch.from_numpy(y).to(setting.device)

    def bare() -> nn.Module:
        network = _network(16, 26).to(setting.device)
        optimizer = torch.optim.AdamW(network.parameters(), fused=True)
        for _ in range(epochs):
            for batch in torch.randperm(len(x), device=setting.device).split(_BATCH):
                optimizer.zero_grad()
                nn.functional.cross_entropy(network(rows[batch]), labels[batch]).backward()
                optimizer.step()
        return network

    def agree(ours: pp.Classifier, network: nn.Module) -> bool:
        decided = network.cpu()(torch.from_numpy(x_test)).argmax(1).numpy()
        return abs(ours.score(x_test, y_test) - (decided == y_test).mean()) < 0.02

    return setting.race(
        f"MLP, {125 * epochs:,} steps of 2 x 256 units, batch {_BATCH}",
        partial(_ours(setting, epochs=epochs).fit, x, y),
        {"a bare torch loop": bare},
        agree,
        setting.products(_BATCH, 256, 16 + 256 + 26, 3 * 125 * epochs),
    )


def rows(setting: Setting) -> Iterator[Row]:
    for name, split in public_arrays(setting.data, ["letter"]):
        yield _to_accuracy(setting, name, split)
    yield _steps(setting)
