"""Gaussian log-densities. The whitened rows never leave the registers, and the zeros of each triangle cost nothing."""

from numpy import ndarray
from torch import Tensor

from ptpattern.kernels.compiled.arrays import aligned, as_array
from ptpattern.kernels.compiled.products import tile_product, tiled
from ptpattern.kernels.compiled.threads import SharedLoop, Span, Spans
from ptpattern.kernels.compiled.vectors import lane, lane_count, lanes, multiply_add, splat


def quadratic_scores(x: Tensor, whiten: Tensor, shift: Tensor, constant: Tensor) -> Tensor:
    rows, (count, width), scores = as_array(x), x.shape, x.new_empty(len(x), len(whiten))
    height = tiled(width, 0, rows.itemsize)[0]
    affine = aligned((len(whiten), height, 1 + width), rows.dtype, 0)  # [shift, whiten], which multiplies [1, x]
    affine[:, :width, 0], affine[:, :width, 1:] = as_array(shift), as_array(whiten)
    spans = Spans(count, affine.size + 64 * len(affine))
    columns = aligned((spans.threads, 1 + width, lane_count(rows.itemsize)), rows.dtype, 1)
    _score(spans, rows, affine, as_array(constant), columns, scores.numpy())
    return scores


@SharedLoop
def _score(span: Span, x: ndarray, affine: ndarray, constants: ndarray, room: ndarray, out: ndarray) -> None:
    columns = room[span.thread]
    for start in range(span.start, span.stop, lanes(x)):
        count = min(lanes(x), span.stop - start)
        for n in range(count):
            for column, value in enumerate(x[start + n]):
                columns[1 + column, n] = value
        for k in range(len(affine)):
            square = splat(x.dtype.type(0), lanes(x))
            for row in range(0, affine.shape[1], 4):
                a, b, c, d = tile_product(affine[k], row, columns, 0, min(row + 5, len(columns)))
                square += multiply_add(a, a, b * b) + multiply_add(c, c, d * d)
            for n in range(count):
                out[start + n, k] = constants[k] - lane(square, n) / 2
