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

Extent = tuple[float, float, float, float]  # left, right, bottom and top, as `imshow` takes them

_MOST_POINTS = 1_000
_MOST_IN_LEGEND = 10
_MOST_NAMED = 30
_MOST_WORK = 2e9  # a limit on the model's stored numbers times the grid's points
_MOST_CELLS = 4e6  # the most numbers in one array over the grid
_PIXELS = 480
_REJECTED_COLOUR = "#d9dbde"


@takes_results
def regions(classifier: Classifier, X: Any, y: Any, ax: Axes | None = None) -> Axes:
    """Draw where each class is decided, with priors, costs and rejection, under a sample of the rows.

    One or two columns of numbers are drawn as they are. More are projected on the plane of Fisher's directions.
    """
    return draw_regions(classifier, Sample.of(classifier, X, y), ax)


def draw_regions(classifier: Classifier, sample: Sample, ax: Axes | None) -> Axes:
    """Draw `regions` for a sample that is already made."""
    ax = style.canvas(ax)
    plane = plane_of(classifier, sample)
    y = np.asarray(sample.y)
    decision = classifier.decision_
    counts = classifier.model_.counts_.cpu()
    names = classifier.labels_.names
    if decision.estimates_priors:  # they are estimated from the rows, and not from the grid
        decision = decision.settled(applied(classifier.pipeline, sample.x), counts)
    extent = _extent(plane)
    scores = _scores(plane, extent)
    decided, _, rejected = decision.choose(decision.log_posterior(scores.flatten(0, 1).log_softmax(1), counts))
    region = torch.where(rejected, -1, decided).view(scores.shape[:2]).numpy()
    _paint(ax, region, extent)
    artists = _scatter(ax, plane, y, len(names))
    if len(names) <= _MOST_NAMED:
        _write_names(ax, _innermost_points(region, extent), names, extent)
    entries: list[tuple[Any, str]] = []
    if len(names) <= _MOST_IN_LEGEND:
        entries += [((Patch(color=_tint(index)), dots), names[index]) for index, dots in artists]
    if rejected.any():
        entries.append((Patch(color=_REJECTED_COLOUR), "rejected"))
    if entries:
        handles, texts = zip(*entries, strict=True)
        style.legend(ax, handles, texts, zoom=1.8)
    return _finish_axes(ax, plane, extent, classifier.schema_.dates)


@takes_results
def clusters(clusterer: Clusterer, X: Any, ax: Axes | None = None) -> Axes:
    """Draw the clusters with their numbered centres and boundaries. Many columns are projected by PCA."""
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
        _write_names(ax, centres, range(clusterer.k_), extent)
    return _finish_axes(ax, plane, extent, clusterer.schema_.dates)


def _extent(plane: Plane) -> Extent:
    """Return the limits that frame the points, except a few so far out that they would squeeze the rest."""
    least, low, high, most = np.nanquantile(plane.points, [0, 0.01, 0.99, 1], axis=0)
    reach = np.where(high > low, high - low, np.inf)
    low = np.maximum(least, low - reach)
    high = np.minimum(most, high + reach)
    margin = np.where(high > low, 0.06 * (high - low), 1)
    return low[0] - margin[0], high[0] + margin[0], low[1] - margin[1], high[1] + margin[1]


def _scores(plane: Plane, extent: Extent) -> Tensor:
    """Return the model's (height, width, C) outputs: on as fine a grid as its size allows, then interpolated."""
    module = plane.pipeline.module
    n_stored = sum(value.numel() for value in (*module.parameters(), *module.buffers()))
    probe = plane.rows(np.array([extent[::2]]))
    n_outputs = applied(plane.pipeline, probe).shape[1]
    n_points = min(_MOST_WORK / n_stored, _MOST_CELLS / max(probe.shape[1], 4 * n_outputs))
    side = int(np.clip(n_points**0.5, 12, _PIXELS // 3))
    grid = np.stack(np.meshgrid(np.linspace(*extent[:2], side), np.linspace(*extent[2:], side)), 2).reshape(-1, 2)
    with small_job():
        scores = applied(plane.pipeline, plane.rows(grid)).float().nan_to_num(0).clamp(-1e30, 1e30)
    pixels = max(side, min(_PIXELS, int((_MOST_CELLS / n_outputs) ** 0.5)))
    image = scores.view(1, side, side, -1).permute(0, 3, 1, 2)
    return nn.functional.interpolate(image, pixels, mode="bilinear", align_corners=True)[0].permute(1, 2, 0)


def _tint(index: int) -> Any:
    return 1 - 0.3 * (1 - np.array(to_rgb(style.colour(index))))


def _innermost_points(region: np.ndarray, extent: Extent) -> dict[int, np.ndarray]:
    """Return the point of each region that is farthest from its edges."""
    points = {}
    for index in np.unique(region[region >= 0]):
        depth = distance_transform_edt(np.pad(region == index, 1))[1:-1, 1:-1]
        shares = np.divide(np.unravel_index(depth.argmax(), region.shape), region.shape)[::-1]
        points[index] = extent[::2] + shares * np.subtract(extent[1::2], extent[::2])
    return points


def _paint(ax: Axes, region: np.ndarray, extent: Extent) -> None:
    """Tint each pixel by its region's class or cluster, or grey for -1, and darken the boundaries."""
    tints = np.array([_tint(index) for index in range(len(style.COLOURS))])
    image = tints[region % len(tints)]
    image[region < 0] = to_rgb(_REJECTED_COLOUR)
    image[(np.diff(region, axis=0, prepend=region[:1]) != 0) | (np.diff(region, prepend=region[:, :1]) != 0)] = 0.35
    ax.imshow((255 * image).astype(np.uint8), extent=extent, origin="lower", aspect="auto")


def _scatter(ax: Axes, plane: Plane, labels: np.ndarray, n_labels: int) -> list[tuple[int, Any]]:
    """Draw the rows, with the rarest on top. Return each style, a colour with a marker, and its artist."""
    style_indexes = labels % (len(style.COLOURS) * len(style.MARKERS))
    drawn = np.arange(len(style_indexes)) < _MOST_POINTS
    size = 4.5 if len(style_indexes) < 400 and n_labels <= _MOST_IN_LEGEND else 3.2
    artists = []
    for style_index in np.unique(style_indexes):
        among = style_indexes == style_index
        points = plane.points[among & (drawn | (among.cumsum() <= 10))]  # a rare class keeps a few rows
        look: dict[str, Any] = {"color": style.colour(style_index), "markersize": size, "mec": "white", "mew": 0.3}
        artists.append((style_index, ax.plot(*points.T, style.marker(style_index), zorder=3 - among.mean(), **look)[0]))
    return artists


def _write_names(ax: Axes, places: Mapping[int, np.ndarray], names: Sequence[object], extent: Extent) -> None:
    """Write each name at its place. If another name is there, use the nearest free spot, with a line to the place."""
    corner = np.array(extent[::2])
    span = np.array(extent[1::2]) - corner
    grid = np.mgrid[0:1:41j, 0:1:41j].reshape(2, -1).T  # spots and sizes are shares of the axis
    taken: list[tuple[np.ndarray, np.ndarray]] = []
    for index, centre in places.items():
        name = style.label(names[index], 10)
        half_size = np.array([0.013 * (cell_len(name) + 1), 0.034])
        wanted = (centre - corner) / span
        spots = np.vstack([wanted, grid])
        clashes = sum((abs(spots - spot) < half_size + size).all(1) for spot, size in taken)
        outside = (abs(spots - 0.5) > 0.5 - half_size).any(1)
        spot = spots[np.lexsort((np.linalg.norm(spots - wanted, axis=1), clashes + outside))[0]]
        taken.append((spot, half_size))
        box = {"boxstyle": "round,pad=0.2", "fc": "white", "ec": style.colour(index), "alpha": 0.9}
        line = {"arrowstyle": "-", "color": style.colour(index), "linewidth": 0.7, "shrinkA": 0, "shrinkB": 0}
        look: dict[str, Any] = {"ha": "center", "va": "center", "weight": "bold", "zorder": 4, "in_layout": False}
        ax.annotate(name, tuple(centre), spot, textcoords="axes fraction", bbox=box, arrowprops=line, **look)


def _finish_axes(ax: Axes, plane: Plane, extent: Extent, dates: Sequence[str]) -> Axes:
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
