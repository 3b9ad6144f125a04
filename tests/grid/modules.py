"""Common ways to write a LightningModule, and callbacks to go with them. Each takes 4 columns and has 3 classes."""

from functools import partial

import lightning
import numpy as np
import torch
from lightning.pytorch import callbacks
from torch import nn
from torch.nn.functional import cross_entropy
from torch.nn.utils import parametrizations
from torch.optim import lr_scheduler
from torchmetrics.classification import MulticlassAccuracy


def layers(wrap=lambda layer: layer):
    return nn.Sequential(wrap(nn.Linear(4, 6)), nn.Tanh(), nn.Linear(6, 3))


class Plain(lightning.LightningModule):
    def __init__(self, body=None):
        super().__init__()
        self.body = body or layers()

    def forward(self, x):
        return self.body(x)

    def training_step(self, batch, batch_idx):
        loss = cross_entropy(self(batch[0]), batch[1])
        self.log("train_loss", loss, on_epoch=True, on_step=False)
        return loss

    def validation_step(self, batch, batch_idx):
        self.log("val_loss", cross_entropy(self(batch[0]), batch[1]))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.3, momentum=0.5)


class WithHyperparameters(Plain):
    def __init__(self, rate=0.05, activation=nn.GELU):
        super().__init__(nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), activation(), nn.Linear(6, 3)))
        self.save_hyperparameters()

    def training_step(self, batch, batch_idx):
        return {"loss": super().training_step(batch, batch_idx), "size": len(batch[1])}

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), self.hparams.rate)


class OneCycle(Plain):
    def configure_optimizers(self):
        optimizer = super().configure_optimizers()
        cycle = lr_scheduler.OneCycleLR(optimizer, 0.5, total_steps=self.trainer.estimated_stepping_batches)
        return [optimizer], [{"scheduler": cycle, "interval": "step"}]


class ByEpochs(Plain):
    def configure_optimizers(self):
        optimizer = super().configure_optimizers()
        return [optimizer], [lr_scheduler.MultiStepLR(optimizer, [2, 4], 0.3)]


class OnPlateau(Plain):
    """It logs at the end of an epoch, and no epoch seems good enough, so that each one lowers the rate."""

    def __init__(self):
        super().__init__()
        self.right = MulticlassAccuracy(3)

    def validation_step(self, batch, batch_idx):
        self.right.update(self(batch[0]), batch[1])

    def on_validation_epoch_end(self):
        self.log("val_loss", 1 - self.right.compute())
        self.right.reset()

    def configure_optimizers(self):
        optimizer = super().configure_optimizers()
        plateau = lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0, threshold=9, threshold_mode="abs")
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": plateau, "monitor": "val_loss"}}


class WarmUp(Plain):
    def optimizer_step(self, epoch, batch_idx, optimizer, closure):
        optimizer.param_groups[0]["lr"] = 0.3 * min(1, (self.global_step + 1) / 20)
        optimizer.step(closure=closure)


class TwoOptimizers(Plain):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False

    def training_step(self, batch, batch_idx):
        self.manual_backward(super().training_step(batch, batch_idx))
        for optimizer in self.optimizers():
            optimizer.step()
            optimizer.zero_grad()

    def configure_optimizers(self):
        return torch.optim.Adam(self.body[0].parameters(), 0.05), torch.optim.SGD(self.body[2].parameters(), 0.3)


class Skipping(Plain):
    def training_step(self, batch, batch_idx):
        return super().training_step(batch, batch_idx) if batch_idx else None

    def configure_gradient_clipping(self, optimizer, *values, **options):
        self.clip_gradients(optimizer, 0.2, "norm")


class WithOwnState(Plain):
    """It keeps a count in its checkpoints, and has a callback of its own."""

    seen = 0

    def training_step(self, batch, batch_idx):
        self.seen += 1
        return super().training_step(batch, batch_idx) / self.seen**0.5

    def on_save_checkpoint(self, checkpoint):
        checkpoint["seen"] = self.seen

    def on_load_checkpoint(self, checkpoint):
        self.seen = checkpoint["seen"]

    def configure_callbacks(self):
        return callbacks.EarlyStopping("train_loss", min_delta=10, patience=4)


class InSetup(Plain):
    def __init__(self):
        super().__init__(nn.Identity())

    def setup(self, stage):
        self.body = layers()
        self.scale = nn.Parameter(torch.tensor(6 / self.trainer.max_epochs))

    def forward(self, x):
        return self.scale * self.body(x)


class InSetupWithALambda(InSetup):
    def __init__(self):
        super().__init__()
        self.bend = lambda x: x.clamp(-3, 3)

    def forward(self, x):
        return super().forward(self.bend(x))


class ShortenedInSetup(InSetupWithALambda):
    def __init__(self):
        super().__init__()
        self.body = layers().append(nn.Linear(3, 3))
        self.spare = nn.Linear(1, 1)

    def setup(self, stage):
        super().setup(stage)
        self.body[0] = nn.utils.weight_norm(self.body[0])
        self.spare = None


class WithNumPysRate(Plain):
    def __init__(self, floor=0.1):
        super().__init__()
        self.save_hyperparameters()

    def on_load_checkpoint(self, checkpoint):
        assert checkpoint["hyper_parameters"] == {"floor": 0.1}

    def configure_optimizers(self):
        optimizer = super().configure_optimizers()
        return [optimizer], [lr_scheduler.LambdaLR(optimizer, lambda epoch: self.hparams.floor + np.cos(epoch / 4))]


class InConfigureModel(Plain):
    def __init__(self):
        super().__init__()
        self.body = None

    def configure_model(self):
        self.body = self.body or layers()


def with_a_frozen_layer():
    first = nn.Linear(4, 4)
    nn.init.eye_(first.weight)
    return Plain(layers().insert(0, parametrizations.weight_norm(first).eval().requires_grad_(False)))


def with_lazy_layers():
    return Plain(nn.Sequential(nn.LazyLinear(6), nn.LazyBatchNorm1d(), nn.Tanh(), nn.LazyLinear(3)))


CLASSES = [Plain, WithHyperparameters, OneCycle, ByEpochs, OnPlateau, WarmUp, TwoOptimizers, Skipping, WithOwnState]
CLASSES += [InSetup, InSetupWithALambda, ShortenedInSetup, WithNumPysRate, InConfigureModel]
# A Network is given what these make.
INSTANCES = {
    "weight_norm": lambda: Plain(layers(parametrizations.weight_norm)),
    "spectral_norm": lambda: Plain(layers(parametrizations.spectral_norm)),
    "weight_norm by a hook": lambda: Plain(layers(nn.utils.weight_norm)),
    "spectral_norm by a hook": lambda: Plain(layers(nn.utils.spectral_norm)),
    "frozen": with_a_frozen_layer,
    "lazy layers": with_lazy_layers,
}

CALLBACKS = {
    "moving average": partial(callbacks.EMAWeightAveraging, decay=0.8),
    "stochastic average": partial(callbacks.StochasticWeightAveraging, 0.1, 2, 3),
    "early stopping": partial(callbacks.EarlyStopping, "train_loss", min_delta=10, patience=4),
    "accumulation": partial(callbacks.GradientAccumulationScheduler, {2: 2}),
}
