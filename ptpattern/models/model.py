"""The base of all classification models."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from inspect import getattr_static, isfunction
from typing import Any, ClassVar, Self

import torch
from sklearn.base import clone
from torch import Tensor, nn

from ptpattern.base import Estimator, as_floats, fitting
from ptpattern.data import Dataset
from ptpattern.errors import InputError
from ptpattern.kernels.moments import Marginals, Moments
from ptpattern.kernels.softmax import log_softmax
from ptpattern.kernels.temperature import fit_offsets, fit_sharpness, share_error
from ptpattern.runtime import block_rows

Fold = tuple[Dataset, Tensor]  # rows to learn from, and rows to score
Grid = Mapping[str, Sequence[Any]]

LARGEST = 1e30  # scores stay within this, so that log-posteriors are finite
UNSEEN = -30.0  # the log-posterior of a class with no training rows
UNEQUAL = 1.5  # classes are unequal once the largest weighs this many times as much as the smallest
_LEVELLED_ROWS = 1000  # sampled to find a median row, in `_levelling_offsets`
# For finite differences in a column that flags far values. Such a column is 0, or at least 1 for a far value.
_DIFFERENCE_STEP = 0.01
# The methods that share work between fits. A subclass that changes how its base fits or scores loses the base's.
_SHORTCUTS = ("learn_each", "across_orders", "across_folds", "leave_one_out")
# Overriding these changes no prediction.
_NEUTRAL_HOOKS = ("grid", "flexibility", "make_trainable", "stand_in", "statistics_key", "lighten", *_SHORTCUTS)


class Model(Estimator):
    """Maps rows (N, D) to finite log-posteriors (N, C).

    A subclass implements `_fit` and `scores`, and sees only the classes that have rows. The rest are hooks: the methods
    below, and these class attributes.

    - `linear`, `additive`, `generative`, `tempered`: the scores are affine, are sums of curves, are log-densities, or
      need a temperature.
    - `preparation`: it wants "raw" columns, "numbers" or "standardized" numbers. `measures_distances`: units matter.
    - `takes_gaps`, `marks_gaps`: its rows may hold NaN, or it wants 0/1 columns that flag missing values.
    - `takes_shape`, `embeds_symbols`: its rows may be arrays, or hold the codes of very many categories.
    - `holds_rows`: training rows can be read from its file.
    - `stops_early`: it has the option `metric`. `holds_monotone`: it obeys `data.directions`.

    `breadth_` is how many numbers scoring one row holds at once, which sets how many rows are scored in a block.

    A changed parameter counts from the next call. `to(dtype)` leaves buffers as they are, since they hold the user's
    units. `load_state_dict` also restores the options, and another `fit` keeps the same parameter objects.
    """

    linear: ClassVar[bool] = False  # whether `scores` is affine in x
    additive: ClassVar[bool] = False  # whether `scores` is a sum of curves of single columns, and surfaces of two
    generative: ClassVar[bool] = False  # whether `scores` are the log-densities of the classes, with their priors
    tempered: ClassVar[bool] = False  # whether `scores` needs a temperature, and perhaps offsets, to be log-posteriors
    measures_distances: ClassVar[bool] = False  # whether the units of the columns change its answers
    stops_early: ClassVar[bool] = False  # whether it stops early by its option `metric`, which a search can then set
    grid_flattens: ClassVar[bool] = False  # whether its grid's settings differ more in log loss than in error rate
    knows_every_class: ClassVar[bool] = False  # whether it scores classes with no rows too

    @property
    def holds_rows(self) -> bool:
        """Whether training rows can be read from its saved file."""
        return False

    @property
    def grows_with_rows(self) -> bool:
        """Whether a fit to more rows than this one's would have a larger file."""
        return self.holds_rows

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in _SHORTCUTS:
            if _bypasses_overrides(cls, name):
                setattr(cls, name, vars(Model)[name])

    def scores(self, x: Tensor) -> Tensor:
        """Return the (N, C) discriminants: log-posteriors, up to a constant for each row and a temperature."""
        raise NotImplementedError

    def learn(self, data: Dataset) -> Self:
        data = self._begin(data)
        with fitting():
            self._fit(data)
            self._finish(data)
        return self.eval()

    def _finish(self, data: Dataset) -> None:
        if self.tempered:
            self._temper(data)

    def _sampled_scores(self, data: Dataset) -> tuple[Tensor, Tensor, Tensor]:
        """Return the scores, classes and weights of some training rows.

        Weights with a mean below 1 are scaled up, so that they count as no fewer rows than there are.
        """
        rows = data.sample(min(20_000, 2**26 // self.breadth_))
        scores = torch.cat([self.scores(x) for x in rows.x.split(block_rows(self.breadth_, rows.x.device))])
        return scores, rows.y, rows.weights / rows.weights.mean().clamp(max=1)

    def _temper(self, data: Dataset) -> None:
        """Fit `sharpness_`, the inverse temperature. Also fit `offset_` if the classes' mean probabilities are off."""
        scored = self._sampled_scores(data)
        self.sharpness_ = fit_sharpness(*scored)
        if self._has_unequal_classes() and self._share_error(*scored) > 1:
            self._fit_offsets(*scored)

    def _has_unequal_classes(self) -> bool:
        """Say whether the classes differ enough in size to get offsets.

        Offsets move the boundaries away from the textbook's, so they are used only to make up for unequal priors.
        """
        counts = self.counts_[self.counts_ > 0]
        return bool(counts.max() >= UNEQUAL * counts.min())

    def _share_error(self, scores: Tensor, y: Tensor, weight: Tensor) -> float:
        """Return `share_error` of the tempered scores, or 0 if they classify every row correctly."""
        is_faultless = bool((scores.argmax(1) == y).all())
        return 0 if is_faultless else share_error(log_softmax(self._logits(scores)), y, weight)

    def _fit_offsets(self, scores: Tensor, y: Tensor, weight: Tensor) -> None:
        self.sharpness_, self.offset_ = fit_offsets(scores, y, weight, self.sharpness_)

    def _begin(self, data: Dataset, counts: Tensor | None = None) -> Dataset:
        """Start afresh, and return the data without its empty classes."""
        self.forget()
        with fitting():
            self.counts_ = (data.counts if counts is None else counts).clone()
        self.inputs_ = data.width
        self._names = data.classes
        # About how many numbers it takes to score one row. This sets the size of blocks, and subclasses add to it.
        self.breadth_ = data.width + len(data.classes)
        # The indexes of the classes that the model scores.
        self.seen_ = [index for index, count in enumerate(self.counts_.tolist()) if count or self.knows_every_class]
        return data if len(self.seen_) == len(data.classes) else data.only(self.seen_)

    def forward(self, x: Tensor) -> Tensor:
        """Return the (N, C) log-posteriors of some rows."""
        x = as_floats(x)
        if x.ndim != 2 or x.shape[1] != self.inputs_:
            raise InputError(f"x has the shape {tuple(x.shape)}, but the model takes rows of {self.inputs_} numbers.")
        if torch.compiler.is_exporting() or x.shape[0] == 1 or x.shape[0] <= block_rows(self.breadth_, x.device):
            return self.normalized(self.scores(x), x.dtype)
        blocks = x.split(block_rows(self.breadth_, x.device))
        return torch.cat([self.normalized(self.scores(block), x.dtype) for block in blocks])

    def _logits(self, scores: Tensor) -> Tensor:
        if self.has("sharpness_"):
            scores = scores * self.sharpness_
        if self.has("offset_"):
            scores = scores + self.offset_
        return scores.clamp(-LARGEST, LARGEST)

    def normalized(self, scores: Tensor, dtype: torch.dtype) -> Tensor:
        """Turn the scores of the seen classes into log-posteriors of all."""
        log_posterior = log_softmax(self._logits(scores))
        return self.of_all_classes(log_posterior if log_posterior.dtype == dtype else log_posterior.to(dtype))

    def of_all_classes(self, log_posterior: Tensor) -> Tensor:
        """Add the columns of the classes that had no rows."""
        classes = self.counts_.shape[0]
        if self.seen_ == list(range(classes)):
            return log_posterior
        seen = torch.tensor(self.seen_, device=log_posterior.device)
        return log_posterior.new_full((log_posterior.shape[0], classes), UNSEEN).index_copy(1, seen, log_posterior)

    def grid(self, data: Dataset) -> Grid:
        """Return the options that `select=auto` tries on this data."""
        return {}

    def flexibility(self) -> tuple[float, ...]:
        """Return a key that sorts this model's settings of hyperparameters, the simplest first."""
        return ()

    def learn_each(self, datasets: Iterable[Dataset]) -> Iterator[Self]:
        """Yield a clone that has learnt each dataset. Override to fit several at once."""
        return (clone(self).learn(data) for data in datasets)

    @classmethod
    def across_orders(cls, models: Sequence[Self], data: Dataset, x: Tensor) -> Iterator[Tensor]:
        """Yield each model's log-posteriors of `x` after learning `data`. Override to share work between them.

        The models are of this class, each with its own setting of hyperparameters, which the lectures call an order.
        """
        for model in models:
            yield clone(model).learn(data)(x)

    @classmethod
    def shares_work(cls) -> bool:
        """Whether several settings of hyperparameters cost less together than one by one."""
        return any(getattr_static(cls, name) is not vars(Model)[name] for name in ("across_orders", "across_folds"))

    @classmethod
    def across_folds(cls, models: Sequence[Self], folds: Iterable[Fold]) -> Iterator[tuple[int, int, Tensor]]:
        """Yield a fold's index, a model's index, and the log-posteriors. Override to share work between folds."""
        for fold_index, (data, x) in enumerate(folds):
            for model_index, log_proba in enumerate(cls.across_orders(models, data, x)):
                yield fold_index, model_index, log_proba

    def leave_one_out(self, data: Dataset) -> Tensor | None:
        """Return each row's log-posteriors from all other rows, where a closed form gives what refitting would."""
        return None

    def make_trainable(self) -> bool:
        """Prepare for fine-tuning, and return whether the steps before the model may be trained too."""
        return True

    def lighten(self) -> None:
        """Round its largest tensors, so that its file is smaller. In an ensemble, the rounding errors average out."""

    def stand_in(self) -> "Model":
        """Return the model to use in this one's place while a `Network` is trained with this one as its head."""
        return self


def _bypasses_overrides(kind: type, shortcut: str) -> bool:
    """Say whether a class inherits a shortcut from a base, but overrides how that base fits or scores."""
    lineage = kind.mro()
    owner = next(base for base in lineage if shortcut in vars(base))
    return any(
        hasattr(owner, name) and name not in _NEUTRAL_HOOKS and (name == "__call__" or not name.startswith("__"))
        for base in lineage[: lineage.index(owner)]
        for name, value in vars(base).items()
        if isfunction(value) or isinstance(value, property | classmethod | staticmethod) or name == "tempered"
    )


class MomentModel(Model):
    """A model that accumulates mergeable statistics, then solves. So it can also learn a batch at a time.

    A subclass implements `statistics(data)` and `solve(statistics, data)` instead of `_fit`.
    """

    def statistics(self, data: Dataset) -> Any:
        """Return something that adds up over datasets, and that can be indexed by class."""
        raise NotImplementedError

    def solve(self, statistics: Any, data: Dataset) -> None:
        """Set the learnt attributes from the statistics of the classes that have rows."""
        raise NotImplementedError

    def statistics_key(self) -> object:
        """Return what the statistics depend on. Models with equal keys can share their statistics."""
        return None

    def learn(self, data: Dataset) -> Self:
        self.check()
        with fitting():
            return self._solved(self.statistics(data), data.counts, data)

    def _solved(self, statistics: Any, counts: Tensor, data: Dataset) -> Self:
        data = self._begin(data, counts)
        self._statistics = statistics
        self.solve(statistics[torch.tensor(self.seen_, device=counts.device)], data)
        self._finish(data)
        return self.eval()

    def learn_more(self, data: Dataset, rescaling: tuple[Tensor, Tensor] | None = None) -> Self:
        """Add rows to those learnt before.

        `rescaling` is a gain and a shift that bring the leading columns of the earlier statistics to the new units.
        """
        if not self.learnt():
            return self.learn(data)
        before: Moments | Marginals | None = self.__dict__.get("_statistics")
        if before is None:
            raise InputError("a loaded or fine-tuned model keeps no statistics to add to. Fit it again.")
        if (data.width, len(data.classes)) != (self.inputs_, len(self.counts_)):
            raise InputError("these rows have other columns or more classes than the first. Name all in classes=.")
        with fitting():
            if rescaling:  # the one-hot columns follow the numbers, and do not change
                gain, shift = rescaling
                padding = 0, data.width - len(gain)
                before = before.rescaled(nn.functional.pad(gain, padding, value=1), nn.functional.pad(shift, padding))
            return self._solved(before + self.statistics(data), self.counts_ + data.counts, data)

    def _finish(self, data: Dataset) -> None:
        super()._finish(data)
        if data.columns.of_far_values and self.generative and not self.linear:
            self.offset_ = self._levelling_offsets(data)

    def _levelling_offsets(self, data: Dataset) -> Tensor:
        """Return (C,) offsets that cancel each class's density peak in the columns that flag far values.

        A class with no far values has almost no variance in such a column, so its high peak would win the ordinary rows
        too. A Gaussian's peak is proportional to the square root of the curvature of its log-density.
        """
        median_row = data.sample(_LEVELLED_ROWS).x.double().nanmedian(0).values
        far = [data.columns.names.index(name) for name in data.columns.of_far_values]
        steps = median_row.new_zeros(len(far), data.width)
        steps[range(len(far)), far] = _DIFFERENCE_STEP
        curvatures = (
            2 * self.scores(median_row[None]) - self.scores(median_row + steps) - self.scores(median_row - steps)
        )
        offsets = -curvatures.clamp(min=1e-12).log().sum(0) / 2
        return (offsets - offsets.mean()) * (self.sharpness_ if self.has("sharpness_") else 1)

    def partial_fit(self, x: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. The first call names the `classes`, as their number or their indexes, if its rows lack some."""
        known: Any
        if self.learnt():
            known = self.counts_
        else:
            known = 1 if classes is None else classes
        data = self._dataset(x, y, sample_weight, classes=known if isinstance(known, int) else len(known))
        with self.keeping_parameters():
            return self.learn_more(data)

    def forget(self) -> None:
        super().forget()
        self.__dict__.pop("_statistics", None)

    def make_trainable(self) -> bool:
        self.__dict__.pop("_statistics", None)
        return True


def sharing_statistics(models: Sequence[Any], data: Dataset, x: Tensor) -> Iterator[Tensor]:
    """`across_orders` for a `MomentModel`: those with one `statistics_key` share a pass over the rows."""
    shared: dict[object, Any] = {}
    for model in models:
        model.check()
        key = model.statistics_key()
        if key not in shared:
            shared[key] = model.statistics(data)
        yield clone(model)._solved(shared[key], data.counts, data)(x)
