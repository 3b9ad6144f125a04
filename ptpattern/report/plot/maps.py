"""Maps of a plane: the region of each class or cluster, with rows on top."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch
from rich.cells import cell_len
from scipy.ndimage import distance_transform_edt
from torch import Tensor, nn

from ptpattern.estimators import Classifier, Clusterer
from ptpattern.kernels.dispatch import small_job
from ptpattern.report.plot import style
from ptpattern.report.plot.arguments import takes_results
from ptpattern.report.plot.plane import Plane, applied, plane_of
from ptpattern.report.plot.sample import Sample

Extent = tuple[float, float, float, float]

_MOST_POINTS = 1_000
_MOST_IN_LEGEND = 10
_MOST_NAMED = 30
_WORK = 2e9  # stored numbers of the model times points of the grid
_CELLS = 4e6  # numbers in one array of the grid
_PIXELS = 480
_REJECTED = "#d9dbde"


@takes_results
def regions(classifier: Classifier, X: Any, y: Any, ax: Axes | None = None) -> Axes:
    """Draw where each class is decided, with priors, costs and rejection, under a sample of the rows.

    One or two columns of numbers are drawn as they are; more, on the plane of Fisher's directions.
    """
    return draw_regions(classifier, Sample.of(classifier, X, y), ax)


def draw_regions(classifier: Classifier, sample: Sample, ax: Axes | None) -> Axes:
    ax = style.canvas(ax)
    plane = plane_of(classifier, sample)
    y = np.asarray(sample.y)
    decision = classifier.decision_
    counts = classifier.model_.counts_.cpu()
    names = classifier.labels_.names
    if decision.estimates_priors:  # from the rows, and not from the grid
        decision = decision.settled(applied(classifier.pipeline, sample.x), counts)
    extent = _extent(plane)
    scores = _scores(plane, extent)
    decided, _, rejected = decision.choose(decision.log_posterior(scores.flatten(0, 1).log_softmax(1), counts))
    owner = torch.where(rejected, -1, decided).view(scores.shape[:2]).numpy()
    _paint(ax, owner, extent)
    key = _scatter(ax, plane, y, len(names))
    if len(names) <= _MOST_NAMED:
        _name(ax, _hearts(owner, extent), names, extent)
    entries: list[tuple[Any, str]] = []
    if len(names) <= _MOST_IN_LEGEND:
        entries += [((Patch(color=_tint(index)), dots), names[index]) for index, dots in key]
    if rejected.any():
        entries.append((Patch(color=_REJECTED), "rejected"))
    if entries:
        handles, texts = zip(*entries, strict=True)
        style.legend(ax, handles, texts, zoom=1.8)
    return _frame(ax, plane, extent, classifier.schema_.dates)


@takes_results
def clusters(clusterer: Clusterer, X: Any, ax: Axes | None = None) -> Axes:
    """Draw the clusters with their numbered centres and boundaries; of many columns, on the principal plane."""
    sample = Sample.of(clusterer, X)
    ax = style.canvas(ax)
    plane = plane_of(clusterer, sample)
    sign = -1 if clusterer.method == "kmeans" else 1  # k-means gives distances
    members = (sign * applied(clusterer.pipeline, sample.x)).argmax(1).numpy()
    extent = _extent(plane)
    _paint(ax, (sign * _scores(plane, extent)).argmax(2).numpy(), extent)
    _scatter(ax, plane, members, clusterer.k_)
    if clusterer.k_ <= _MOST_NAMED:
        known = ~np.isnan(plane.points).any(1)
        centres = {index: plane.points[known & (members == index)].mean(0) for index in np.unique(members[known])}
        _name(ax, centres, range(clusterer.k_), extent)
    return _frame(ax, plane, extent, clusterer.schema_.dates)


def _extent(plane: Plane) -> Extent:
    """Frame the points, but for a few that are so far out that they would squeeze the rest."""
    least, low, high, most = np.nanquantile(plane.points, [0, 0.01, 0.99, 1], axis=0)
    reach = np.where(high > low, high - low, np.inf)
    low = np.maximum(least, low - reach)
    high = np.minimum(most, high + reach)
    margin = np.where(high > low, 0.06 * (high - low), 1)
    return low[0] - margin[0], high[0] + margin[0], low[1] - margin[1], high[1] + margin[1]


def _scores(plane: Plane, extent: Extent) -> Tensor:
    """Return the model's (height, width, C) outputs: on as fine a grid as its size allows, then interpolated."""
    module = plane.pipeline.module
    stored = sum(value.numel() for value in (*module.parameters(), *module.buffers()))
    probe = plane.rows(np.array([extent[::2]]))
    outputs = applied(plane.pipeline, probe).shape[1]
    side = int(np.clip(min(_WORK / stored, _CELLS / max(probe.shape[1], 4 * outputs)) ** 0.5, 12, _PIXELS // 3))
    grid = np.stack(np.meshgrid(np.linspace(*extent[:2], side), np.linspace(*extent[2:], side)), 2).reshape(-1, 2)
    with small_job():
        scores = applied(plane.pipeline, plane.rows(grid)).float().nan_to_num(0).clamp(-1e30, 1e30)
    pixels = max(side, min(_PIXELS, int((_CELLS / outputs) ** 0.5)))
    image = scores.view(1, side, side, -1).permute(0, 3, 1, 2)
    return nn.functional.interpolate(image, pixels, mode="bilinear", align_corners=True)[0].permute(1, 2, 0)


def _tint(index: int) -> Any:
    return 1 - 0.3 * (1 - np.array(to_rgb(style.colour(index))))


def _hearts(owner: np.ndarray, extent: Extent) -> dict[int, np.ndarray]:
    """Return the point of each region that is farthest from its edges."""
    hearts = {}
    for index in np.unique(owner[owner >= 0]):
        depth = distance_transform_edt(np.pad(owner == index, 1))[1:-1, 1:-1]
        shares = np.divide(np.unravel_index(depth.argmax(), owner.shape), owner.shape)[::-1]
        hearts[index] = extent[::2] + shares * np.subtract(extent[1::2], extent[::2])
    return hearts


def _paint(ax: Axes, owner: np.ndarray, extent: Extent) -> None:
    """Tint each pixel for its owner, -1 being nobody, and darken the boundaries."""
    tints = np.array([_tint(index) for index in range(len(style.COLOURS))])
    image = tints[owner % len(tints)]
    image[owner < 0] = to_rgb(_REJECTED)
    image[(np.diff(owner, axis=0, prepend=owner[:1]) != 0) | (np.diff(owner, prepend=owner[:, :1]) != 0)] = 0.35
    ax.imshow((255 * image).astype(np.uint8), extent=extent, origin="lower", aspect="auto")


def _scatter(ax: Axes, plane: Plane, owner: np.ndarray, count: int) -> list[tuple[int, Any]]:
    """Draw the rows, the rarest kind on top, and return each kind with its artist."""
    kinds = owner % (len(style.COLOURS) * len(style.MARKERS))
    drawn = np.arange(len(kinds)) < _MOST_POINTS
    size = 4.5 if len(kinds) < 400 and count <= _MOST_IN_LEGEND else 3.2
    key = []
    for kind in np.unique(kinds):
        among = kinds == kind
        points = plane.points[among & (drawn | (among.cumsum() <= 10))]  # a rare class keeps a few rows
        look: dict[str, Any] = {"color": style.colour(kind), "markersize": size, "mec": "white", "mew": 0.3}
        key.append((kind, ax.plot(*points.T, style.marker(kind), zorder=3 - among.mean(), **look)[0]))
    return key


def _name(ax: Axes, places: Mapping[int, np.ndarray], names: Sequence[object], extent: Extent) -> None:
    """Write each name at its place or, if another is there, at the nearest free spot, with a line."""
    corner = np.array(extent[::2])
    span = np.array(extent[1::2]) - corner
    grid = np.mgrid[0:1:41j, 0:1:41j].reshape(2, -1).T  # spots and sizes are shares of the axis
    taken: list[tuple[np.ndarray, np.ndarray]] = []
    for index, centre in places.items():
        name = style.label(names[index], 10)
        half = np.array([0.013 * (cell_len(name) + 1), 0.034])
        own = (centre - corner) / span
        spots = np.vstack([own, grid])
        clashes = sum((abs(spots - spot) < half + size).all(1) for spot, size in taken)
        outside = (abs(spots - 0.5) > 0.5 - half).any(1)
        spot = spots[np.lexsort((np.linalg.norm(spots - own, axis=1), clashes + outside))[0]]
        taken.append((spot, half))
        box = {"boxstyle": "round,pad=0.2", "fc": "white", "ec": style.colour(index), "alpha": 0.9}
        line = {"arrowstyle": "-", "color": style.colour(index), "linewidth": 0.7, "shrinkA": 0, "shrinkB": 0}
        look: dict[str, Any] = {"ha": "center", "va": "center", "weight": "bold", "zorder": 4, "in_layout": False}
        ax.annotate(name, tuple(centre), spot, textcoords="axes fraction", bbox=box, arrowprops=line, **look)


def _frame(ax: Axes, plane: Plane, extent: Extent, dates: Sequence[str]) -> Axes:
    ax.set(xlim=extent[:2], ylim=extent[2:])
    ax.locator_params(nbins=6)
    for axis, name in zip((ax.xaxis, ax.yaxis), plane.names, strict=True):
        axis.set_label_text(style.column_label(name, 38))
        if name in dates:
            style.date_ticks(axis)
    if not plane.names[1]:
        ax.set_yticks([])
    if plane.caveat:
        ax.set_xlabel(f"{ax.get_xlabel()}\n({style.label(plane.caveat, 46)})")
    return ax
