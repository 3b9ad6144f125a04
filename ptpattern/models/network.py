"""The user's own `nn.Module` as a model."""

import copy
import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, replace
from typing import Any, Self

import torch
from sklearn.base import clone
from torch import Tensor, nn

from ptpattern.base import as_tensor, fitting
from ptpattern.base.constructions import copied
from ptpattern.data import Dataset
from ptpattern.data.items import Inputs, Items, as_items, blockwise, stacked
from ptpattern.data.layout import Array
from ptpattern.errors import InputError, caution
from ptpattern.kernels.temperature import fit_sharpness
from ptpattern.models.model import UNSEEN, Model
from ptpattern.models.network_calls import are_probabilities, as_inputs, call, first_call, possible_layouts
from ptpattern.models.network_construction import asks_for, default_arguments, frozen_parts, new_module
from ptpattern.models.network_head import HeadFitter
from ptpattern.options import Count, NonNegative, Positive
from ptpattern.runtime import Stream
from ptpattern.runtime.process import seed_defaults, seeded_defaults
from ptpattern.training import train
from ptpattern.training.epochs import EpochTraining, Trained, evaluating, makes_layers_late
from ptpattern.training.inner_split import InnerSplit

_FEWEST_STEPS = 400
_USUAL_EPOCHS = 20
_TRIAL_ROWS = 32  # on which the module's inputs and outputs are examined


class Network(Model, name="network"):
    """Any `nn.Module` from rows to logits (N, C), or to vectors for a `head`.

    A `LightningModule` is trained by its own `training_step`, `configure_optimizers` and hooks, where it has them.

    Args:
        module: its class, or a function that makes it; either is given `features`, `classes` and `shape` if it asks
            for them. An instance is copied, so that each fit starts from its weights.
        arguments: its other arguments. A grid names them as `arguments__width`.
        head: a model that passes gradients. It is fitted to the vectors, and then trained together with the module.
        shape: of a row, such as (1, 28, 28); by default that of X, or of its images.
        epochs: passes over the rows; by default 20, or as many as make 400 steps.
        batch_size: rows in each step.
        learning_rate: the peak of AdamW's one-cycle schedule, or the `lr` of an optimizer that has none of its own.
        weight_decay: AdamW's, on the matrices alone.
        early_stopping: hold out a tenth of the rows, and keep the epoch and the temperature that are best on them.
        optimizer: takes the parameters, as `partial(torch.optim.SGD, lr=0.1)` does.
        scheduler: takes the optimizer, and any `total_steps` or `T_max`. It steps each batch if it takes
            `total_steps` or is cyclic, and else each epoch.
        loss: takes the logits and the class indexes; by default the cross-entropy.
        augment: takes each training batch and returns it changed, or takes and returns (x, y), as MixUp does.
    """

    module: Any = None
    arguments: Mapping[str, Any] | None = None
    _: KW_ONLY
    head: Model | None = None
    shape: Sequence[Count] | None = None
    epochs: Count | None = None
    batch_size: Count = 64
    learning_rate: Positive = 0.003
    weight_decay: NonNegative = 0.01
    early_stopping: bool = True
    optimizer: Any = None
    scheduler: Any = None
    loss: Any = None
    augment: Any = None

    takes_shape = reads_items = knows_every_class = True
    saved_by_name = ("augment",)

    def check(self) -> None:
        super().check()
        for name in ("module", "optimizer", "scheduler", "loss", "augment"):
            given = getattr(self, name)
            if not callable(given) and (given is not None or name == "module"):
                raise InputError(
                    f"network: {name}={given!r} is not possible. Give a class, or a function that makes one."
                )
        if self.optimizer and "weight_decay" in self.changed_options():
            raise InputError("network: weight_decay is AdamW's, and has no effect on your optimizer. Give it to that.")
        if "Normalize" in repr(self.augment):
            caution("network: augment normalises, but only training rows pass through it. Let the dataset do that.")
        if self.arguments and isinstance(self.module, nn.Module):
            raise InputError(
                "network: arguments are for a class or a function, and module is made already. Give its class."
            )

    def __sklearn_clone__(self) -> Self:
        options = self.options()
        module = options.pop("module")
        module = copied(module) if isinstance(module, nn.Module) else copy.deepcopy(module)
        return type(self)(module, **{name: clone(value, safe=False) for name, value in options.items()})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        options = self.options()
        if deep and callable(self.module):
            arguments = default_arguments(self.module) | dict(self.arguments or {})
            options |= {f"arguments__{name}": value for name, value in arguments.items()}
        if deep and self.head:
            options |= {f"head__{name}": value for name, value in self.head.get_params().items()}
        return options

    def set_params(self, **params: Any) -> Self:
        of_module = [key for key in params if key.startswith("arguments__")]
        arguments = {key.removeprefix("arguments__"): params.pop(key) for key in of_module}
        super().set_params(**params)
        if arguments:
            self.arguments = {**(self.arguments or {}), **arguments}
        return self

    def _dataset(self, x: Any, *arguments: Any, **options: Any) -> Dataset:
        if isinstance(as_items(x), Items):
            raise InputError("a bare Network takes tensors. Give a dataset to pp.Classifier(network).")
        x = as_tensor(x)
        data = super()._dataset(x.flatten(1) if x.ndim > 2 else x, *arguments, **options)
        return replace(data, columns=replace(data.columns, shape=tuple(x.shape[1:])))

    def forward(self, x: Tensor) -> Tensor:
        x = as_tensor(x)
        if not self.shape and x.ndim - 1 == len(self.shape_) > 1 and list(x.shape[1:]) != self.shape_:
            raise InputError(f"x has rows of the shape {tuple(x.shape[1:])}, but training had {tuple(self.shape_)}.")
        return super().forward(x.flatten(1) if x.ndim > 2 else x)

    def _fit(self, data: Dataset) -> None:
        run = data.run
        self.shape_ = list(self.shape or data.columns.shape or [data.width])
        if math.prod(self.shape_) != data.width:
            raise InputError(f"network: shape={self.shape_} does not hold a row's {data.width:,} numbers. Correct it.")
        self.breadth_ = max(self.breadth_, 2048)  # a guess, as the module's memory for one row is not known
        data = data.cached()
        split = InnerSplit(data, 0 if self.early_stopping else None)
        with seeded_defaults(run.seed, run.device):
            task = EpochTraining(self, split, self._epochs(len(data)))
            self.history_ = train(task)
            task.keep_best()
            self.eval()
        if self.head:
            fitter = HeadFitter(self.head, self.outputs)
            was_trained = task.network.head is not None
            if not was_trained or fitter.is_better_anew(self.head_, split.kept(), task.held or data.sample(4096)):
                self.head_: Model = fitter.fitted(data)
        elif task.held:
            self.sharpness_ = fit_sharpness(task.held_out_logits(), task.held.y, task.held.weights).clamp(0.2, 2)
        if not all(data.sizes):  # the module keeps an output for such a class, but has learnt nothing of it
            self.offset_ = UNSEEN * (self.counts_ == 0).double()

    @fitting()
    def begin(self, split: InnerSplit) -> Trained:
        """Make the module, and any head, in their state at the start of training. Each call gives the same."""
        data = split.data
        seed_defaults(data.run.generator(Stream.INITIAL_WEIGHTS).initial_seed(), data.run.device)
        module = new_module(self.module, self.arguments or {}, self.inputs_, len(data.classes), tuple(self.shape_))
        self.module_ = module.to(data.run.device)
        self._record_frozen_parts()
        self.eval()
        if self.head or not makes_layers_late(self.module_):
            self._try_out(data)
        trained_head = None
        if self.head:
            self.head_, is_trained_jointly = HeadFitter(self.head, self.outputs).trainable(split.kept())
            trained_head = self.head_ if is_trained_jointly else None
        self.train()
        return Trained(self.module_, trained_head, self._loss()).to(data.run.device)

    def after_setup(self, data: Dataset) -> None:
        """Examine a module that has made its layers only in Lightning's hooks."""
        self._record_frozen_parts()
        self._try_out(data)

    @fitting()
    def renew_head(self, data: Dataset, epoch: int) -> None:
        """Refit a head that gradients do not train, such as k-NN, at the start of an epoch.

        It is fitted to another half of the rows each time, so that the other half cannot vote for themselves.
        """
        assert self.head is not None
        with evaluating(self.module_):
            self.head_, _ = HeadFitter(self.head, self.outputs).trainable(InnerSplit(data, epoch, min_folds=2).kept())

    def _record_frozen_parts(self) -> None:
        frozen = frozen_parts(self.module_)
        if frozen:
            self.frozen_ = frozen

    @fitting()
    def _try_out(self, data: Dataset) -> None:
        """Call the module once, to find the layout of its inputs and whether it ends in a softmax."""
        x = stacked(next(data.blocks(_TRIAL_ROWS)).inputs)
        data_layout = data.columns.layout
        shape = data_layout[0].shape if data_layout and not self.shape else tuple(self.shape_)
        layouts = possible_layouts(self.module_, data_layout, shape, x)
        self.layout_, outputs = first_call(self.module_, layouts, x[:2], None if self.head else len(data.classes))
        self.ends_in_softmax_ = not self.head and bool(are_probabilities(outputs).all())

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.has("frozen_"):
            for name in self.frozen_:
                self.module_.get_submodule(name).eval()
        return self

    def _loss(self) -> Any:
        if isinstance(self.loss, nn.Module):
            return copy.deepcopy(self.loss).train()
        return self.loss() if inspect.isclass(self.loss) else self.loss

    def _epochs(self, n_rows: int) -> int:
        return self.epochs or max(_USUAL_EPOCHS, math.ceil(_FEWEST_STEPS / math.ceil(n_rows / self.batch_size)))

    @property
    def takes_added_columns(self) -> bool:
        """Whether columns may be added to its rows: only if the module is told its number of inputs."""
        if isinstance(self.module, nn.Module) or self.shape:
            return False
        return asks_for(self.module, "features") and "features" not in (self.arguments or {})

    def inputs(self, x: Tensor) -> Any:
        """Return flat rows as the module takes them: a tensor, or a dict of them."""
        layout = self.layout_ if self.has("layout_") else [("", self.shape_, "float32")]
        return as_inputs(self.module_, tuple(Array(*each) for each in layout), x)

    def outputs(self, x: Inputs) -> Tensor:
        """Return what the module alone gives for flat rows."""
        return blockwise(lambda block: call(self.module_, self.inputs(block)), x)

    def logits(self, inputs: Any) -> Tensor:
        """Return the logits, or the head's log-posteriors, for inputs in the form that `inputs` gives."""
        outputs = call(self.module_, inputs)
        if self.has("ends_in_softmax_") and self.ends_in_softmax_:  # it may do so only in evaluation mode
            return torch.where(are_probabilities(outputs)[:, None], outputs.clamp(min=1e-30).log(), outputs)
        return self.head_(outputs.float()) if self.head else outputs

    def scores(self, x: Tensor) -> Tensor:
        return self.logits(self.inputs(x))

    def make_trainable(self) -> bool:
        is_trained_jointly = not self.head or self.head_.make_trainable()
        if not is_trained_jointly:
            self.module_.requires_grad_(False)  # or the head's stored vectors would be out of date
            self.frozen_ = [""]  # the name of the whole module
        return is_trained_jointly

    def flexibility(self) -> tuple[float, ...]:
        return tuple(value for _, value in sorted((self.arguments or {}).items()) if isinstance(value, int | float))
