"""Exact nearest neighbours.

The matrix product in |x|^2 - 2 q.x cancels, so it only draws up a shortlist, which is measured by direct differences
in float64. The product's rounding error is bounded, which shows whether a row off the list could be nearer. The few
queries of which that is true are searched again, with a longer list.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar

import torch
from torch import Tensor

from ptpattern.kernels.dispatch import has_compiled_form
from ptpattern.kernels.expansion import Expansion
from ptpattern.kernels.summation import row_sums
from ptpattern.runtime import block_rows

T = TypeVar("T")

_DIRECT = 2**15  # differences that cost less than a shortlist
_FEW_QUERIES = 200  # do not repay the tables of the compiled search
# The queries of one tile of scores.
_CPU_QUERIES = 256
_GPU_QUERIES = 8192
_GROUP = 16  # scores that one minimum stands for
_KEPT_BYTES = 2**27  # prepared rows up to this size stay for the next search


class Index:
    """Stored rows (N, D), to be searched by squared Euclidean or by Manhattan distance."""

    def __init__(self, rows: Tensor, manhattan: bool = False) -> None:
        self.rows = rows.detach()
        self.manhattan = manhattan
        self._prepared: dict[Callable[..., Any], Any] = {}

    def nearest(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Return the float64 distances (Q, k) and the positions (Q, k) of each query's k <= N nearest rows.

        Of rows at equal distances, the earlier come first.
        """
        return search(self, queries.detach(), k)

    def prepared(self, make: Callable[..., T], *arguments: Any) -> T:
        """Return what `make` returned when a search first needed it."""
        if make not in self._prepared:
            self._prepared[make] = make(*arguments)
        return self._prepared[make]


def measure(difference: Tensor, manhattan: bool) -> Tensor:
    return row_sums(difference.abs_() if manhattan else difference.square_())


def _search_work(queries: int, rows: int, width: int) -> float:
    return queries * rows * (width + 40) if queries > _FEW_QUERIES else 0


@has_compiled_form(lambda index, queries, k: _search_work(queries.shape[0], *index.rows.shape))
def search(index: Index, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    if queries.shape[0] * index.rows.numel() <= _DIRECT:
        return _directly(index.rows, queries, k, index.manhattan)
    kind = queries.device.type
    with torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext():
        shortlist = index.prepared(_Shortlist, index.rows, index.manhattan, torch.float32)
        return shortlist.nearest(queries, k, k + 8 + k // 4)


def _split(x: Tensor, size: int) -> tuple[Tensor, ...]:
    """Return x in parts of at most `size` rows.

    Each call of torch counts in the search for one row, so neither this nor `_joined` makes one for one part.
    """
    return (x,) if x.shape[0] <= size else x.split(max(1, size))


def _joined(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts))


def _directly(rows: Tensor, queries: Tensor, k: int, manhattan: bool) -> tuple[Tensor, Tensor]:
    distances = []
    positions = []
    for part in queries.double().split(max(1, block_rows(1, rows.device) // rows.numel())):
        distance, position = measure(part[:, None] - rows, manhattan).sort(stable=True)
        distances.append(distance[:, :k].clone())
        positions.append(position[:, :k].clone())
    return torch.cat(distances), torch.cat(positions)


class _Shortlist:
    """The search by a filter of one precision. The host waits for the device once, after all tiles."""

    def __init__(self, rows: Tensor, manhattan: bool, dtype: torch.dtype) -> None:
        self.rows = rows
        self.manhattan = manhattan
        self.expansion = Expansion(rows, dtype)
        small = rows.numel() * dtype.itemsize <= _KEPT_BYTES
        self.kept = self.expansion.placed(rows) if small and not manhattan else None

    def nearest(self, queries: Tensor, k: int, length: int) -> tuple[Tensor, Tensor]:
        if 2 * length > self.rows.shape[0]:
            return _directly(self.rows, queries, k, self.manhattan)
        parts = _split(queries, 4 * block_rows(1, queries.device) // max(length, queries.shape[1]))
        distance, position, sure = map(_joined, zip(*(self._attempt(part, k, length) for part in parts), strict=True))
        unsure = sure.logical_not_().nonzero()[:, 0]
        if len(unsure):
            distance[unsure], position[unsure] = self._retry(queries[unsure], k, length)
        return distance, position

    def _retry(self, queries: Tensor, k: int, length: int) -> tuple[Tensor, Tensor]:
        """Search again for queries whose lists of candidates overflowed.

        Lists overflow with ties, with copies, of which k suffice, or in groups too far apart for float32.
        """
        if self.expansion.dtype == torch.float64 or queries.shape[0] <= 4:
            return self.nearest(queries, k, 8 * length)
        kept = _first_copies(self.rows, k)
        rows = self.rows if len(kept) == self.rows.shape[0] else self.rows[kept]
        distance, position = _Shortlist(rows, self.manhattan, torch.float64).nearest(queries, k, 4 * length)
        return distance, kept[position]

    def _attempt(self, queries: Tensor, k: int, length: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return the distances and positions of the k nearest rows on each list, and whether they are so of all."""
        beyond, listed = self._listed(queries, length)
        listed = listed.sort().values
        size = block_rows(1, queries.device) // (length * queries.shape[1])
        measured = [
            measure(part.double().unsqueeze(1) - self.rows[positions], self.manhattan)
            for part, positions in zip(_split(queries, size), _split(listed, size), strict=True)
        ]
        distance, order = _joined(measured).sort(stable=True)
        return distance[:, :k], listed.gather(1, order[:, :k]), beyond > distance[:, k - 1] * (1 + 1e-10)

    def _listed(self, queries: Tensor, length: int) -> tuple[Tensor, Tensor]:
        """Return a distance (Q,) that no unlisted row is within, and the (Q, length) positions of the listed."""
        parts = _split(queries, _CPU_QUERIES if queries.is_cpu else _GPU_QUERIES)
        height = max(length, 2 * block_rows(1, queries.device) // max(parts[0].shape[0], queries.shape[1]))
        height += -height % _GROUP
        probes = [part.double() if self.manhattan else self.expansion.placed(part) for part in parts]
        lists: list[Any] = [None] * len(parts)
        for start in range(0, self.rows.shape[0], height):
            tile = self._tile(slice(start, start + height))
            for number, probe in enumerate(probes):
                bounds = torch.cdist(probe, tile, p=1) if self.manhattan else self.expansion.lower_bounds(probe, tile)
                lists[number] = _merged(lists[number], *_least(bounds, length), start, length)
        bounds, listed = map(_joined, zip(*lists, strict=True))
        beyond = bounds.amax(1)
        return beyond if self.manhattan else self.expansion.in_units(beyond), listed

    def _tile(self, span: slice) -> Tensor:
        if self.manhattan:
            return self.rows[span].double()
        return self.expansion.placed(self.rows[span]) if self.kept is None else self.kept[span]


def _least(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the `count` least scores of each row, in no order, and their columns."""
    groups = scores.shape[1] // _GROUP
    if groups < 2 * count or scores.shape[0] < 8:
        return scores.topk(min(count, scores.shape[1]), largest=False, sorted=False)
    # They lie in the groups with the least minima or in the remainder, and a minimum costs far less than a top-k.
    minima = scores[:, : groups * _GROUP].unflatten(1, (_GROUP, groups)).amin(1)
    chosen = minima.topk(count, largest=False, sorted=False).indices
    every = torch.arange(scores.shape[1], device=scores.device)
    members = (chosen[:, None] + every[: groups * _GROUP : groups, None]).flatten(1)
    columns = torch.cat([members, every[groups * _GROUP :].expand(scores.shape[0], -1)], 1)
    least, place = scores.gather(1, columns).topk(count, largest=False, sorted=False)
    return least, columns.gather(1, place)


def _merged(
    earlier: tuple[Tensor, Tensor] | None, scores: Tensor, columns: Tensor, start: int, count: int
) -> tuple[Tensor, Tensor]:
    """Merge the least scores of the tile at `start` with those of the tiles before it."""
    if earlier is None:
        return scores, columns
    least, place = torch.cat([earlier[0], scores], 1).topk(count, largest=False, sorted=False)
    return least, torch.cat([earlier[1], start + columns], 1).gather(1, place)


def _first_copies(rows: Tensor, k: int) -> Tensor:
    """Return, in order, the positions of all rows but those that have k equal rows before them."""
    size = block_rows(rows.shape[1], rows.device)
    mix = torch.arange(1, rows.shape[1] + 1, dtype=torch.float64, device=rows.device).sin()
    order = torch.cat([(part * mix).sum(1) for part in rows.split(size)]).argsort(stable=True)
    differs = [(rows[a] != rows[b]).any(1) for a, b in zip(order[1:].split(size), order[:-1].split(size), strict=True)]
    run = torch.cat([order.new_zeros(1), torch.cat(differs).cumsum(0)])
    return torch.cat([order[:k], order[k:][run[k:] != run[:-k]]]).sort().values
