"""Exact nearest neighbours.

The matrix product in |x|^2 - 2 q.x suffers from cancellation, so it only draws up a shortlist of candidates, whose
distances are then computed from direct differences in float64. The product's rounding error is bounded, which shows
whether a row off the list could be nearer. The few queries for which one could are searched again, with a longer list.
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

_DIRECT = 2**15  # up to this many differences (Q x N x D), brute force costs less than a shortlist
_FEW_QUERIES = 200  # so few queries do not repay building the index of the compiled search
# Distances are bounded one tile, a block of queries by a block of rows, at a time. These are the queries of a tile.
_CPU_QUERIES = 256
_GPU_QUERIES = 8192
_GROUP_SIZE = 16  # `_smallest` first takes the minimum of each group of this many scores
_KEPT_BYTES = 2**27  # prepared rows up to this size are cached for the next search


class Index:
    """Stored rows (N, D), to be searched by squared Euclidean or by Manhattan distance."""

    def __init__(self, rows: Tensor, manhattan: bool = False) -> None:
        self.rows = rows.detach()
        self.manhattan = manhattan
        self._cache: dict[Callable[..., Any], Any] = {}

    def nearest(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Return the float64 distances (Q, k) and the positions (Q, k) of each query's k <= N nearest rows.

        Ties go to the lower position.
        """
        return search(self, queries.detach(), k)

    def cached(self, make: Callable[..., T], *arguments: Any) -> T:
        """Return `make(*arguments)`, a structure for searching the rows. It is built once for each `make`."""
        if make not in self._cache:
            self._cache[make] = make(*arguments)
        return self._cache[make]


def _distances(difference: Tensor, manhattan: bool) -> Tensor:
    """Return the Manhattan or squared Euclidean lengths of differences, which are overwritten."""
    return row_sums(difference.abs_() if manhattan else difference.square_())


def _search_work(n_queries: int, n_rows: int, width: int) -> float:
    return n_queries * n_rows * (width + 40) if n_queries > _FEW_QUERIES else 0


@has_compiled_form(lambda index, queries, k: _search_work(queries.shape[0], *index.rows.shape))
def search(index: Index, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The kernel behind `Index.nearest`."""
    if queries.shape[0] * index.rows.numel() <= _DIRECT:
        return _brute_force(index.rows, queries, k, index.manhattan)
    device_type = queries.device.type
    with torch.autocast(device_type, enabled=False) if torch.is_autocast_enabled(device_type) else nullcontext():
        shortlist = index.cached(_Shortlist, index.rows, index.manhattan, torch.float32)
        return shortlist.nearest(queries, k, list_length=k + 8 + k // 4)


def _split(x: Tensor, size: int) -> tuple[Tensor, ...]:
    """Return x in parts of at most `size` rows.

    With a single query, the overhead of each torch call matters. So this and `_joined` make none for a single part.
    """
    return (x,) if x.shape[0] <= size else x.split(max(1, size))


def _joined(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts))


def _brute_force(rows: Tensor, queries: Tensor, k: int, manhattan: bool) -> tuple[Tensor, Tensor]:
    distances = []
    positions = []
    for part in queries.double().split(max(1, block_rows(1, rows.device) // rows.numel())):
        distance, position = _distances(part[:, None] - rows, manhattan).sort(stable=True)
        distances.append(distance[:, :k].clone())
        positions.append(position[:, :k].clone())
    return torch.cat(distances), torch.cat(positions)


class _Shortlist:
    """A search that shortlists rows in one dtype. The host waits for the device once, after all tiles."""

    def __init__(self, rows: Tensor, manhattan: bool, dtype: torch.dtype) -> None:
        self.rows = rows
        self.manhattan = manhattan
        self.expansion = Expansion(rows, dtype)
        small = rows.numel() * dtype.itemsize <= _KEPT_BYTES
        self.prepared_rows = self.expansion.prepared(rows) if small and not manhattan else None

    def nearest(self, queries: Tensor, k: int, list_length: int) -> tuple[Tensor, Tensor]:
        if 2 * list_length > self.rows.shape[0]:
            return _brute_force(self.rows, queries, k, self.manhattan)
        parts = _split(queries, 4 * block_rows(1, queries.device) // max(list_length, queries.shape[1]))
        attempts = [self._attempt(part, k, list_length) for part in parts]
        distance, position, is_exact = map(_joined, zip(*attempts, strict=True))
        doubtful = is_exact.logical_not_().nonzero()[:, 0]
        if len(doubtful):
            distance[doubtful], position[doubtful] = self._retry(queries[doubtful], k, list_length)
        return distance, position

    def _retry(self, queries: Tensor, k: int, list_length: int) -> tuple[Tensor, Tensor]:
        """Search again for queries whose shortlists were too short to prove the result.

        That happens with ties, with duplicate rows, of which k suffice, and in clusters too far apart for float32.
        """
        if self.expansion.dtype == torch.float64 or queries.shape[0] <= 4:
            return self.nearest(queries, k, 8 * list_length)
        kept = _first_copies(self.rows, k)
        rows = self.rows if len(kept) == self.rows.shape[0] else self.rows[kept]
        distance, position = _Shortlist(rows, self.manhattan, torch.float64).nearest(queries, k, 4 * list_length)
        return distance, kept[position]

    def _attempt(self, queries: Tensor, k: int, list_length: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return the distances and positions of the k nearest listed rows, and whether no unlisted row is as near."""
        unlisted_bound, listed = self._candidates(queries, list_length)
        listed = listed.sort().values
        size = block_rows(1, queries.device) // (list_length * queries.shape[1])
        measured = [
            _distances(part.double().unsqueeze(1) - self.rows[positions], self.manhattan)
            for part, positions in zip(_split(queries, size), _split(listed, size), strict=True)
        ]
        distance, order = _joined(measured).sort(stable=True)
        return distance[:, :k], listed.gather(1, order[:, :k]), unlisted_bound > distance[:, k - 1] * (1 + 1e-10)

    def _candidates(self, queries: Tensor, list_length: int) -> tuple[Tensor, Tensor]:
        """Return a (Q,) lower bound on the distances of unlisted rows, and the (Q, L) positions of the listed."""
        parts = _split(queries, _CPU_QUERIES if queries.is_cpu else _GPU_QUERIES)
        tile_rows = max(list_length, 2 * block_rows(1, queries.device) // max(parts[0].shape[0], queries.shape[1]))
        tile_rows += -tile_rows % _GROUP_SIZE  # rounds up to whole groups
        prepared_parts = [part.double() if self.manhattan else self.expansion.prepared(part) for part in parts]
        lists: list[Any] = [None] * len(parts)
        for start in range(0, self.rows.shape[0], tile_rows):
            tile = self._tile(slice(start, start + tile_rows))
            for number, prepared_part in enumerate(prepared_parts):
                if self.manhattan:
                    bounds = torch.cdist(prepared_part, tile, p=1)
                else:
                    bounds = self.expansion.lower_bounds(prepared_part, tile)
                lists[number] = _merged(lists[number], *_smallest(bounds, list_length), start, list_length)
        bounds, listed = map(_joined, zip(*lists, strict=True))
        unlisted_bound = bounds.amax(1)
        return unlisted_bound if self.manhattan else self.expansion.in_original_units(unlisted_bound), listed

    def _tile(self, span: slice) -> Tensor:
        if self.manhattan:
            return self.rows[span].double()
        return self.expansion.prepared(self.rows[span]) if self.prepared_rows is None else self.prepared_rows[span]


def _smallest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the `count` least scores of each row, in no order, and their columns."""
    n_groups = scores.shape[1] // _GROUP_SIZE
    if n_groups < 2 * count or scores.shape[0] < 8:
        return scores.topk(min(count, scores.shape[1]), largest=False, sorted=False)
    # The smallest scores lie in the groups with the smallest minima, or in the columns that fill no group. A minimum
    # costs far less than a top-k.
    minima = scores[:, : n_groups * _GROUP_SIZE].unflatten(1, (_GROUP_SIZE, n_groups)).amin(1)
    chosen = minima.topk(count, largest=False, sorted=False).indices
    all_columns = torch.arange(scores.shape[1], device=scores.device)
    members = (chosen[:, None] + all_columns[: n_groups * _GROUP_SIZE : n_groups, None]).flatten(1)
    columns = torch.cat([members, all_columns[n_groups * _GROUP_SIZE :].expand(scores.shape[0], -1)], 1)
    least, position = scores.gather(1, columns).topk(count, largest=False, sorted=False)
    return least, columns.gather(1, position)


def _merged(
    earlier: tuple[Tensor, Tensor] | None, scores: Tensor, columns: Tensor, start: int, count: int
) -> tuple[Tensor, Tensor]:
    """Merge the least scores of the tile at `start` with those of the tiles before it."""
    if earlier is None:
        return scores, columns
    earlier_scores, earlier_columns = earlier
    least, position = torch.cat([earlier_scores, scores], 1).topk(count, largest=False, sorted=False)
    return least, torch.cat([earlier_columns, start + columns], 1).gather(1, position)


def _first_copies(rows: Tensor, k: int) -> Tensor:
    """Return, in order, the positions of all rows but those that have k equal rows before them."""
    size = block_rows(rows.shape[1], rows.device)
    # Sorting by a hash of each row puts equal rows side by side.
    hash_weights = torch.arange(1, rows.shape[1] + 1, dtype=torch.float64, device=rows.device).sin()
    order = torch.cat([(part * hash_weights).sum(1) for part in rows.split(size)]).argsort(stable=True)
    differs = [(rows[a] != rows[b]).any(1) for a, b in zip(order[1:].split(size), order[:-1].split(size), strict=True)]
    copy_group = torch.cat([order.new_zeros(1), torch.cat(differs).cumsum(0)])
    return torch.cat([order[:k], order[k:][copy_group[k:] != copy_group[:-k]]]).sort().values
