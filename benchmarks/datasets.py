"""A network on a torch Dataset: its time beside a plain Lightning program, and its memory as the dataset grows."""

import logging
import multiprocessing
import resource
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import lightning
import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, random_split

import ptpattern as pp
from benchmarks.race import Row, Setting, spelt
from ptpattern.media.files import read_bytes
from ptpattern.media.images import decoded_image

_EPOCHS = 8
_BATCH = 64
_CAP = 2_500_000_000  # bytes


class _Photos(Dataset):
    """They are held as arrays of bytes, as torchvision holds CIFAR-10."""

    def __init__(self, folder: Any) -> None:
        X, y = pp.read_table(folder)
        self.images = [np.stack(decoded_image(read_bytes(path), path)).astype(np.uint8) for path in X["file"]]
        self.labels = np.unique(y, return_inverse=True)[1].tolist()

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return torch.from_numpy(self.images[index]) / 64 - 2, self.labels[index]


def _flipped_and_cropped(images: Tensor) -> Tensor:
    top, left, is_flipped = torch.randint(9, (3,)).tolist()
    images = nn.functional.pad(images, [4] * 4)[:, :, top : top + 32, left : left + 32]
    return images.flip(3) if is_flipped % 2 else images


class _Convolutions(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        pairs = (3, 16), (16, 32), (32, 64)
        blocks = [(nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU(), nn.MaxPool2d(2)) for a, b in pairs]
        self.layers = nn.Sequential(*sum(blocks, ()), nn.Flatten(), nn.Linear(1024, 10))

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images)

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        return nn.functional.cross_entropy(self(_flipped_and_cropped(batch[0])), batch[1])

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        self.log("val_loss", nn.functional.cross_entropy(self(batch[0]), batch[1]))

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.AdamW(self.parameters())
        cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.003, int(self.trainer.estimated_stepping_batches))
        return [optimizer], [{"scheduler": cycle, "interval": "step"}]


def _time(setting: Setting) -> Row:
    train, test = (_Photos(setting.data / "media" / "cifar10_subset.zip" / part) for part in ("train", "test"))
    images, labels = next(iter(DataLoader(test, len(test))))
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)

    def plain() -> Any:
        torch.manual_seed(0)
        module = _Convolutions()
        kept, held = random_split(train, [0.9, 0.1])
        bare: dict[str, Any] = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
        bare["enable_model_summary"] = False
        trainer = lightning.Trainer(setting.device.type, devices=1, max_epochs=_EPOCHS, **bare)
        trainer.fit(module, DataLoader(kept, _BATCH, shuffle=True), DataLoader(held, 4 * _BATCH))
        return lambda: module.eval()(images).argmax(1).numpy()

    def ours() -> Any:
        network = pp.Network(lambda: _Convolutions().layers, epochs=_EPOCHS, augment=_flipped_and_cropped)
        fitted = pp.Classifier(network, device=str(setting.device)).fit(train)
        return lambda: fitted.predict(test)

    runs = {job: [] for job in (ours, plain)}
    for job in [ours, plain] * setting.repeats:
        seconds, predict = setting.timed(job)
        runs[job].append((seconds, (predict() == labels.numpy()).mean()))
    cells = [f"{spelt(seconds)}, {right:.1%} right" for seconds, right in map(min, runs.values())]
    ratio = min(runs[ours])[0] / min(runs[plain])[0]
    return {
        "work": f"a CNN, {_EPOCHS} epochs",
        "ptpattern": cells[0],
        "Lightning": cells[1],
        "time over its": f"{ratio:.2f}",
    }


class _Generated(Dataset):
    def __init__(self, size: int) -> None:
        self.size = size

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return torch.rand(3, 64, 64, generator=torch.Generator().manual_seed(index)) + index % 2, index % 2


def _peak(size: int) -> Row:
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_DATA, (_CAP, _CAP))
    network = pp.Network(nn.Sequential(nn.AvgPool2d(8), nn.Flatten(), nn.Linear(192, 2)), epochs=1)
    right = pp.Classifier(network, device="cpu").fit(_Generated(size)).score(_Generated(size))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return {"items": f"{size:,}, {size * 49152 / 1e9:.1f} GB", "right": f"{right:.1%}", "peak memory": f"{peak:.2f} GB"}


def rows(setting: Setting) -> Iterator[Row]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        yield from pool.map(_peak, [8000, 80_000])
    if (setting.data / "media" / "cifar10_subset.zip").exists():
        yield _time(setting)
