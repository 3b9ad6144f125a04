"""A plane through a table: where its rows fall on it, and which row each of its points stands for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd

from ptpattern.data import Columns
from ptpattern.estimators import Classifier, Clusterer
from ptpattern.kernels.directions import fisher_directions
from ptpattern.kernels.moments import Moments
from ptpattern.pipeline.pipeline import Pipeline
from ptpattern.report.plot.sample import Sample, centre_and_spread

_MOST_COMPONENTS = 64
_MOST_CATEGORIES = 32


@dataclass(frozen=True)
class Plane:
    """The plane of a map, with the sample's rows placed on it."""

    points: np.ndarray  # (N, 2); NaN where a row has a missing value
    names: tuple[str, str]  # the axes' titles; the second is empty if that axis is only jitter
    rows: Callable[[np.ndarray], np.ndarray]  # from (M, 2) points to what `pipeline` takes
    pipeline: Pipeline  # the model, after the steps that are still to come
    caveat: str = ""  # a note under the plot, if it shows only a slice of the space


def applied(function: Callable[[torch.Tensor], torch.Tensor], x: np.ndarray) -> torch.Tensor:
    """Return `function(x)` for a NumPy array, with no gradient."""
    with torch.inference_mode():
        return function(torch.from_numpy(x))


def plane_of(estimator: Classifier | Clusterer, sample: Sample) -> Plane:
    """Return the plane of the columns if one or two are numbers, else Fisher's plane or, without labels, PCA's."""
    columns = estimator.schema_.columns
    column_counts = len(columns.numbers), len(columns.symbolic)
    if column_counts in ((1, 0), (2, 0), (2, 1)) and not np.isnan(sample.x[:, columns.numbers]).any(1).all():
        return _plane_of_columns(estimator, sample.x)
    pipeline = estimator.pipeline
    steps = estimator.features_
    z = applied(pipeline.transform, sample.x).double().numpy()
    model_alone = replace(pipeline, module=torch.nn.Sequential(pipeline.model))
    return _projected_plane(z, steps[-1].columns_ if steps else columns, sample.y, model_alone)


def _jitter(count: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(-1, 1, count)


def _two_titles(names: Sequence[str]) -> tuple[str, str]:
    """Return the titles of the two axes. With one name, the second axis is only jitter, and has no title."""
    return names[0], names[1] if len(names) > 1 else ""


def _plane_of_columns(estimator: Classifier | Clusterer, x: np.ndarray) -> Plane:
    """Return the plane of one or two columns of numbers. Any column of categories is held at its commonest."""
    columns = estimator.schema_.columns
    numbers = columns.numbers
    typical = np.zeros(len(columns))
    caveat = ""
    for position in columns.symbolic:
        code = int(np.bincount(np.nan_to_num(x[:, position]).astype(int)).argmax())
        typical[position] = code
        caveat = f"regions for {columns.names[position]} = {columns.symbols[position][code]}"

    def rows(points: np.ndarray) -> np.ndarray:
        result = np.tile(typical, (len(points), 1))
        result[:, numbers] = points[:, : len(numbers)]
        return result

    points = np.column_stack([x[:, numbers], _jitter(len(x))])[:, :2]
    return Plane(points, _two_titles(columns.take(numbers).names), rows, estimator.pipeline, caveat)


def _projected_plane(z: np.ndarray, columns: Columns, y: np.ndarray | None, model: Pipeline) -> Plane:
    """Project the rows as the model sees them. A point stands for the row that least squares expects there."""
    numbers = columns.numbers
    mean, spread = centre_and_spread(z[:, numbers])
    # Clusters depend on distances, so their columns share one scale. For classes, each column is standardised.
    scale = np.where(spread > 0, spread if y is not None else spread.max(initial=0), 1)
    codes = {
        position: np.argsort(-np.bincount(np.nan_to_num(z[:, position]).astype(int)))[:_MOST_CATEGORIES]
        for position in columns.symbolic
    }
    blocks = [np.nan_to_num((z[:, numbers] - mean) / scale), *(z[:, [at]] == kept for at, kept in codes.items())]
    flat = np.hstack(blocks)
    ends = np.cumsum([block.shape[1] for block in blocks])
    origin = flat.mean(0)
    coordinates, names = _axes(flat - origin, y)
    from_plane = np.linalg.pinv(coordinates) @ (flat - origin)

    def rows(points: np.ndarray) -> np.ndarray:
        standard, *one_hots = np.split(origin + points[:, : len(from_plane)] @ from_plane, ends[:-1], axis=1)
        result = np.empty((len(points), len(columns)))
        result[:, numbers] = mean + scale * standard
        for (position, kept), one_hot in zip(codes.items(), one_hots, strict=True):
            result[:, position] = kept[one_hot.argmax(1)]
        return result

    caveat = f"a slice through {len(columns):,} features" if len(columns) > 2 or codes else ""
    return Plane(np.column_stack([coordinates, _jitter(len(z))])[:, :2], _two_titles(names), rows, model, caveat)


def _axes(centred: np.ndarray, y: np.ndarray | None) -> tuple[np.ndarray, list[str]]:
    """Return the rows' coordinates on one or two axes, and the axes' names."""
    # With about as many components as rows, Fisher's directions would separate any labels.
    n_components = min(*centred.shape, 2 if y is None else min(_MOST_COMPONENTS, max(2, len(centred) // 10)))
    left, singular, _ = randomized_svd(centred, n_components, n_iter=3, random_state=0)
    scores = (left * singular)[:, : max(1, int((singular > 1e-6 * singular[0]).sum()))]
    if y is None or scores.shape[1] == 1:
        shares = singular[: scores.shape[1]] ** 2 / max((centred**2).sum(), 1e-300)
        return scores, [f"principal axis {n} ({100 * share:.0f} % of variance)" for n, share in enumerate(shares, 1)]
    classes, y = np.unique(y, return_inverse=True)
    moments = Moments.of(torch.from_numpy(scores), None, torch.from_numpy(y), len(classes), pooled=True)
    fisher = scores @ fisher_directions(moments, 2).numpy()
    if fisher.shape[1] == 2:
        return fisher, ["Fisher direction 1", "Fisher direction 2"]
    rest = scores - fisher @ np.linalg.pinv(fisher) @ scores
    widest = rest @ np.linalg.svd(rest, full_matrices=False).Vh[0]
    return np.column_stack([fisher, widest]), ["Fisher direction", "principal axis of the rest"]
