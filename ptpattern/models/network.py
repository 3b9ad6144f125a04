"""The user's own `nn.Module` as a model."""

import copy
import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any, Self

import torch
from sklearn.base import clone
from torch import Tensor, nn

from ptpattern.data import Columns, Dataset, Rows
from ptpattern.data.items import Inputs, Items, as_items, blockwise, stacked
from ptpattern.data.layout import Array, Layout, in_words, unpacked
from ptpattern.errors import InputError, caution, described, quiet, suggest
from ptpattern.kernels.temperature import fit_sharpness
from ptpattern.models.model import UNSEEN, Model
from ptpattern.modules import as_tensor, fitting
from ptpattern.modules.constructions import copied, remember_construction
from ptpattern.options import Count, NonNegative, Positive
from ptpattern.runtime.process import seed_defaults, seeded_defaults
from ptpattern.training import train
from ptpattern.training.batches import InnerSplit
from ptpattern.training.epochs import EpochTraining, Trained, evaluating, makes_layers_late

_FEWEST_STEPS = 400
_USUAL_EPOCHS = 20
_SOFT = 0.3  # the sharpness at which a generative head is trained
_AT_ONCE = 256  # rows
_TRIED = 32  # rows
_OFFERED = ("features", "classes", "shape")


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
        learning_rate: the peak of AdamW's one cycle, or the `lr` of an optimizer that has none of its own.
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

    def _own_arguments(self) -> dict[str, Any]:
        """Return the arguments that the module takes, with their values."""
        named = {} if isinstance(self.module, nn.Module | None) else inspect.signature(self.module).parameters
        plain = (each for each in named.values() if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL))
        return {each.name: each.default for each in plain if each.name not in _OFFERED} | dict(self.arguments or {})

    def __sklearn_clone__(self) -> Self:
        options = self.options()
        module = options.pop("module")
        module = copied(module) if isinstance(module, nn.Module) else copy.deepcopy(module)
        return type(self)(module, **{name: clone(value, safe=False) for name, value in options.items()})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        options = self.options()
        if deep and callable(self.module):
            options |= {f"arguments__{name}": value for name, value in self._own_arguments().items()}
        return (
            options | {f"head__{name}": value for name, value in self.head.get_params().items()}
            if deep and self.head
            else options
        )

    def set_params(self, **params: Any) -> Self:
        own = {
            key.removeprefix("arguments__"): params.pop(key) for key in list(params) if key.startswith("arguments__")
        }
        super().set_params(**params)
        if own:
            self.arguments = {**(self.arguments or {}), **own}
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
        self.breadth_ = max(self.breadth_, 2048)  # what the module holds for a row is not known
        data = data.cached()
        split = InnerSplit(data, 0 if self.early_stopping else None)
        with seeded_defaults(run.seed, run.device):
            task = EpochTraining(self, split, self._epochs(len(data)))
            follows = task.network.head is not None
            if self.head and not follows:
                task.before_epoch = partial(self._renew_head, self.head, split.kept())
            self.history_ = train(task)
            task.keep_best()
            self.eval()
        if self.head:
            if not follows or self._is_better_anew(self.head, split.kept(), task.held or data.sample(4096)):
                self.head_: Model = self._fitted(self.head, data)
        elif task.held:
            self.sharpness_ = fit_sharpness(task.held_out_logits(), task.held.y, task.held.weights).clamp(0.2, 2)
        if not all(data.sizes):  # the module keeps an output for such a class, but has learnt nothing of it
            self.offset_ = UNSEEN * (self.counts_ == 0).double()

    @fitting()
    def begin(self, split: InnerSplit) -> Trained:
        """Make the module and any head as a training starts with them, the same each time."""
        data = split.data
        seed_defaults(data.run.generator(7).initial_seed(), data.run.device)
        self.module_ = self._made(len(data.classes)).to(data.run.device)
        self.note_frozen_parts()
        self.eval()
        if self.head or not makes_layers_late(self.module_):
            self.try_out(data)
        follows = self.head and self._attach_head(self.head, split.kept())
        self.train()
        return Trained(self.module_, self.head_ if follows else None, self._loss()).to(data.run.device)

    def note_frozen_parts(self) -> None:
        frozen: list[str] = []
        for name, part in self.module_.named_modules():
            if _is_frozen(part) and not any(outer == "" or name.startswith(f"{outer}.") for outer in frozen):
                frozen.append(name)
        if frozen:
            self.frozen_ = frozen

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

    def _epochs(self, rows: int) -> int:
        return self.epochs or max(_USUAL_EPOCHS, math.ceil(_FEWEST_STEPS / math.ceil(rows / self.batch_size)))

    @property
    def takes_added_columns(self) -> bool:
        """Whether columns may be added to its rows: only if the module is told its number of inputs."""
        if isinstance(self.module, nn.Module) or self.shape:
            return False
        given = {*getattr(self.module, "keywords", ()), *(self.arguments or ())}
        return "features" in inspect.signature(self.module).parameters.keys() - given

    def _made(self, classes: int) -> nn.Module:
        if isinstance(self.module, nn.Module):
            return copied(self.module)
        offers = dict(zip(_OFFERED, (self.inputs_, classes, tuple(self.shape_)), strict=True))
        signature = inspect.signature(self.module)
        bound = {*getattr(self.module, "keywords", ())}
        arguments = {name: offers[name] for name in offers if name in signature.parameters and name not in bound}
        arguments |= self.arguments or {}
        try:
            signature.bind(**arguments)
        except TypeError as error:
            unknown = [name for name in arguments if name not in signature.parameters]
            hint = suggest(unknown[0], signature.parameters) if unknown else "Give it in arguments."
            raise InputError(f"network: the module does not take these arguments: {error}. {hint}") from None
        with torch.device("cpu"):
            made = self.module(**copy.deepcopy(arguments))
        if not isinstance(made, nn.Module):
            raise InputError(f"network: module made a {type(made).__name__}, and not an nn.Module.")
        remember_construction(made, self.module, arguments)
        return made

    def _layouts(self, given: Layout, x: Tensor) -> list[Layout]:
        """Return the ways to hand rows to the module, the likeliest first. A table's whole numbers may be ids."""
        if given and given[0].key:
            return [given]
        embeds = any(isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in self.module_.modules())
        first = given[0].dtype if given else "int64" if embeds else "float32"
        dtypes = dict.fromkeys([first, "float32", "int64"] if bool((x == x.round()).all()) else ["float32"])
        shape = given[0].shape if given and not self.shape else tuple(self.shape_)
        return [(Array("", shape, dtype),) for dtype in dtypes]

    @fitting()
    def try_out(self, data: Dataset) -> None:
        """Find how the module takes its rows, and what it gives."""
        x = stacked(next(data.blocks(_TRIED)).inputs)
        classes = len(data.classes)
        errors = []
        layouts = self._layouts(data.columns.layout, x)
        for layout in layouts:
            self.layout_ = layout
            try:
                with evaluating(self.module_):
                    outputs = self._outputs(self.inputs(x[:2]))
                break
            except (AttributeError, RuntimeError, IndexError, TypeError, ValueError) as error:
                errors.append(error)
        else:
            hint = " Ids need features=[]." if "indices" in str(errors[0]) else ""
            if self.head and makes_layers_late(self.module_):
                hint = ". A head is fitted before setup and configure_model, so make the layers in __init__."
            found = f"rows of the shape {in_words(layouts[0])}: {described(errors[0])[:300]}{hint}"
            raise InputError(f"network: the module cannot take {found}") from errors[0]
        shape = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
        if not isinstance(outputs, Tensor) or outputs.ndim != 2 or (outputs.shape[1] != classes and not self.head):
            wanted = "vectors (N, K)" if self.head else f"a logit for each class, (N, {classes})"
            raise InputError(f"network: for {len(x[:2])} rows, the module gives {shape}. It must give {wanted}.")
        self.ends_in_softmax_ = not self.head and bool(_are_probabilities(outputs).all())

    def inputs(self, x: Tensor) -> Any:
        """Return flat rows as the module takes them: a tensor, or a dict of them."""
        layout = self.layout_ if self.has("layout_") else [("", self.shape_, "float32")]
        dtypes = (each.dtype for each in self.module_.parameters() if each.is_floating_point())
        return unpacked(tuple(Array(*each) for each in layout), x, next(dtypes, torch.float32))

    def _outputs(self, inputs: Any) -> Any:
        outputs = self.module_(**inputs) if isinstance(inputs, Mapping) else self.module_(inputs)
        outputs = getattr(outputs, "logits", outputs)  # as the models of transformers give them
        rows = (next(iter(inputs.values())) if isinstance(inputs, Mapping) else inputs).shape[0]
        is_squeezed = isinstance(outputs, Tensor) and outputs.ndim == 1 and rows == 1
        return outputs[None] if is_squeezed else outputs

    def outputs(self, x: Inputs) -> Tensor:
        """Return what the module alone gives for flat rows."""
        return blockwise(lambda block: self._outputs(self.inputs(block)), x)

    def logits(self, inputs: Any) -> Tensor:
        outputs = self._outputs(inputs)
        if self.has("ends_in_softmax_") and self.ends_in_softmax_:  # though perhaps only in evaluation mode
            return torch.where(_are_probabilities(outputs)[:, None], outputs.clamp(min=1e-30).log(), outputs)
        return self.head_(outputs.float()) if self.head else outputs

    def _vectors(self, rows: Rows) -> Tensor:
        def of_block(x: Tensor) -> Tensor:
            return torch.cat([self.outputs(part) for part in x.split(_AT_ONCE)])

        return blockwise(of_block, rows.inputs).float()

    def _fitted(self, head: Model, data: Dataset) -> Model:
        columns = Columns.numeric(range(self._vectors(next(data.blocks(2))).shape[1]))
        plain = replace(data, run=data.run.aside())
        with quiet():
            return clone(head).learn(plain.through_rows(self._vectors, columns).cached())

    def _attach_head(self, given: Model, data: Dataset) -> bool:
        """Fit the head to today's vectors, and return whether gradients can keep it in step with them."""
        self.head_ = head = self._fitted(given.stand_in(), data)
        follows = head.make_trainable()
        if head.generative:  # densities are so sure that few rows would have a gradient
            head.sharpness_ = head.counts_.new_tensor(_SOFT)
        with torch.enable_grad():
            vectors = self.outputs(next(data.blocks(8)).inputs).detach().requires_grad_()
            if not head.train()(vectors).requires_grad:
                raise InputError(f"network: the head {head.key()} passes no gradient to the module. Choose another.")
        return follows

    @fitting()
    def _renew_head(self, given: Model, data: Dataset, epoch: int) -> None:
        """Fit the head again for an epoch.

        A head that stores rows gets half of them anew for each epoch. The others cannot vote for themselves.
        """
        with evaluating(self.module_):
            self._attach_head(given, InnerSplit(data, epoch, slices=2).kept())

    def _is_better_anew(self, given: Model, data: Dataset, rows: Rows) -> bool:
        """Say whether a head that is fitted anew, to the final vectors, is no worse than the trained one."""
        vectors = self._vectors(rows)
        truth = nn.functional.one_hot(rows.y, len(data.classes))

        def brier(head: Model) -> float:
            return float(rows.weights @ (head(vectors).exp() - truth).double().square().sum(1))

        return brier(self._fitted(given, data)) <= brier(self.head_)

    def scores(self, x: Tensor) -> Tensor:
        return self.logits(self.inputs(x))

    def make_trainable(self) -> bool:
        follows = not self.head or self.head_.make_trainable()
        if not follows:
            self.module_.requires_grad_(False)  # or the head's stored vectors would be out of date
            self.frozen_ = [""]
        return follows

    def flexibility(self) -> tuple[float, ...]:
        return tuple(value for _, value in sorted((self.arguments or {}).items()) if isinstance(value, int | float))


def _is_frozen(part: nn.Module) -> bool:
    """Evaluation mode alone says little, as every loaded network is in it."""
    return not part.training and {each.requires_grad for each in part.parameters()} == {False}


def _are_probabilities(outputs: Tensor) -> Tensor:
    return (outputs.amin(1) >= 0) & ((outputs.sum(1) - 1).abs() < 0.02)  # in bfloat16 too
