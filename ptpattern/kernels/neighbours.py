"""Exact nearest neighbours at nearly the price of one matrix product.

The product |x|^2 - 2 q.x cancels, so it only filters. Tile by tile it bounds each query's k-th distance from above
and keeps every row that its own rounding error cannot exclude. Those few are measured by direct differences in
float64. Ties need no special path: tied rows all pass the filter.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from ptpattern.kernels.products import dots, product_error

_TILE = {"cpu": (8192, 256), "cuda": (32768, 4096)}  # rows by queries: a CPU's cache, or enough to occupy a GPU
_QUERY_BLOCKS = 32  # that share the work of preparing a tile
_DIRECT = 2**17  # differences that cost less than setting up the filter
_MEASURED = 2**19  # differences held at once
_KEPT_BYTES = 2**27  # prepared rows up to this size stay for the next search


class _Crowded(Exception):
    """The filter lets too many rows through."""


def measure(difference: Tensor, manhattan: bool) -> Tensor:
    return (difference.abs_() if manhattan else difference.square_()).sum(-1)


@dataclass(frozen=True)
class _Pairs:
    """Candidates: a query, a stored row, and the filter's score or the true distance."""

    query: Tensor
    row: Tensor
    value: Tensor

    def __getitem__(self, index: Tensor) -> "_Pairs":
        return _Pairs(*(part.index_select(0, index) for part in (self.query, self.row, self.value)))

    @staticmethod
    def joined(parts: list["_Pairs"]) -> "_Pairs":
        return _Pairs(*map(torch.cat, zip(*((part.query, part.row, part.value) for part in parts), strict=True)))

    def best(self, queries: int, k: int) -> "_Pairs":
        """Keep each query's k nearest, in order, with equal distances to the earlier row."""
        order = (self.query * (self.row.max() + 1) + self.row).argsort()
        order = order[self.value[order].view(torch.int64).argsort(stable=True)]  # integers sort faster, and alike
        pairs = self[order[self.query[order].argsort(stable=True)]]
        count = torch.bincount(pairs.query, minlength=queries)
        rank = torch.arange(len(order), device=order.device) - (count.cumsum(0) - count)[pairs.query]
        return pairs[(rank < k).nonzero()[:, 0]]


class Index:
    """Stored rows (N, D), to be searched by squared Euclidean or by Manhattan distance."""

    def __init__(self, rows: Tensor, manhattan: bool = False, dtype: torch.dtype = torch.float32) -> None:
        self.rows, self.manhattan, self.dtype = rows, manhattan, torch.float64 if manhattan else dtype
        sample = rows[:: max(1, len(rows) // 255)]
        self.origin = sample.median(0).values
        # A power of two scales exactly, and keeps the squares of any unit inside float32's range.
        self.gain = torch.exp2(-torch.frexp((sample - self.origin).abs().max()).exponent.to(rows.dtype).clamp(min=-120))
        self.error = product_error(rows.shape[1], self.dtype, rows.device)
        self.tiles: dict[int, Tensor] = {}
        self.last_resort = False

    def nearest(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Return the float64 distances (Q, k) and the positions (Q, k) of each query's k <= N nearest rows."""
        if len(queries) * max(self.rows.numel(), 16 * len(self.rows)) <= _DIRECT or 4 * k > len(self.rows):
            return self._direct(queries, k)
        chunk = min(_QUERY_BLOCKS * _TILE[queries.device.type][1], max(1, 2**19 // k))
        with torch.autocast(queries.device.type, enabled=False):
            try:
                found = [self._search(part, k) for part in queries.split(chunk)]
            except _Crowded:
                return self._uncrowded(queries, k)
        pairs = _Pairs.joined(found)
        return pairs.value.view(-1, k), pairs.row.view(-1, k)

    def _direct(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        parts = queries.double().split(max(1, _MEASURED // self.rows.numel()))
        found = [measure(part[:, None] - self.rows, self.manhattan).sort(stable=True) for part in parts]
        return torch.cat([part.values[:, :k] for part in found]), torch.cat([part.indices[:, :k] for part in found])

    def _uncrowded(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Crowds are copies of one row, of which k suffice, or groups too far apart for float32."""
        kept = _first_copies(self.rows, k)
        index = Index(self.rows if len(kept) == len(self.rows) else self.rows[kept], self.manhattan, torch.float64)
        index.last_resort = True
        distance, position = index.nearest(queries, k)
        return distance, kept[position]

    def _search(self, queries: Tensor, k: int) -> _Pairs:
        height, width = _TILE[queries.device.type]
        if len(queries) * 8 <= width and self.rows.numel() * 4 <= _KEPT_BYTES:
            height *= 16  # for a few queries, calls cost more than arithmetic
        # The k-th least of the minima of disjoint lanes of rows bounds the k-th least score.
        lanes = max(16, 1 << (3 * k - 1).bit_length())
        # Rows that one minimum stands for: more leave fewer minima to sift, and more rows to sift under each.
        group = 2 ** min(5, max(3, round(math.log2(len(self.rows) / k / 9) / 2)))
        height = max(min(height, len(self.rows) + -len(self.rows) % (lanes * group)), lanes * group)
        probes, length = self._probes(queries)
        blocks = [part.T.contiguous() for part in probes.split(width)]
        least = probes.new_full((lanes, len(queries)), torch.inf)
        limit = probes.new_full((len(queries),), torch.inf)
        buffer = probes.new_empty(height * blocks[0].shape[1])
        pending: list[_Pairs] = []
        settled: list[_Pairs] = []
        held, passed = 0, [0] * len(blocks)
        for start, tile in self._tiles(height, lanes * group):
            for number, block in enumerate(blocks):
                span, size = slice(number * width, (number + 1) * width), block.shape[1]
                scores = self._scores(tile, block, buffer).view(group, -1, size)
                minima = scores.amin(0)  # (groups, Q): a minimum over the leading axis is nearly free
                least[:, span].clamp_(max=minima.view(-1, lanes, size).amin(0))
                beyond = minima > limit[span]
                passed[number] += beyond.numel() - int(beyond.count_nonzero())
                if passed[number] > k * size:  # only now does a tighter limit repay its cost
                    limit[span], passed[number] = self._limit(least[:, span], length[span], k), 0
                    beyond = minima > limit[span]
                pending.append(self._passing(scores, beyond, limit[span], k, span.start, start))
                if (held := held + len(pending[-1].row)) > 2**22:
                    settled, pending, held = [self._settle(queries, pending, settled, limit, k)], [], 0
        return self._settle(queries, pending, settled, self._limit(least, length, k) if start else limit, k)

    def _placed(self, x: Tensor) -> Tensor:
        return ((x - self.origin) * self.gain).to(self.dtype)

    def _probes(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Return the queries as the filter takes them, and their squared lengths."""
        if self.manhattan:
            return queries.double(), queries.new_zeros(len(queries))
        placed = self._placed(queries.double())
        return torch.cat([-2 * placed, torch.ones_like(placed[:, :1])], 1), placed.square().sum(1)

    def _tiles(self, height: int, multiple: int) -> Iterator[tuple[int, Tensor]]:
        kept = self.tiles.get(multiple)
        if kept is None and self.rows.numel() * 4 <= _KEPT_BYTES:
            kept = self.tiles[multiple] = self._prepared(self.rows, multiple)
        for start in range(0, len(self.rows), height):
            span = slice(start, start + height)
            yield start, self._prepared(self.rows[span], multiple) if kept is None else kept[span]

    def _prepared(self, rows: Tensor, multiple: int) -> Tensor:
        """Append each row's squared length, and pad to whole lanes with rows that are infinitely far away."""
        count, width = rows.shape
        tile = rows.new_empty(count + -count % multiple, width + (not self.manhattan), dtype=self.dtype)
        tile[count:] = 0
        tile[count:, -1] = torch.inf
        if self.manhattan:
            tile[:count] = rows
            return tile
        placed = tile[:count, :width]
        torch.sub(rows if rows.dtype.itemsize >= self.dtype.itemsize else rows.double(), self.origin, out=placed)
        length = torch.linalg.vector_norm(placed.mul_(self.gain), dim=1).square_()
        # Lowered by the row's share of the error, so that one outlier does not loosen the bound for all.
        tile[:count, -1] = torch.where(length.isfinite(), length * (1 - 3 * self.error), torch.nan)
        return tile

    def _scores(self, tile: Tensor, block: Tensor, buffer: Tensor) -> Tensor:
        if self.manhattan:
            return torch.cdist(tile, block.T, p=1)
        return dots(tile, block.T, buffer)

    def _limit(self, least: Tensor, length: Tensor, k: int) -> Tensor:
        """Return the score above which a row is certainly not among the k nearest.

        With e the product's error, L = score + (1 - 3e)|q|^2 obeys L <= d^2 <= L + 6e(|q|^2 + |x|^2), and
        |x|^2 <= 2|q|^2 + 2d^2 turns the right side into a bound that needs no |x|.
        """
        error = self.error
        if error > 1 / 24:
            raise _Crowded
        kth = least.T.contiguous().topk(k, largest=False, sorted=False).values.amax(1)
        farthest = (kth + length * (1 + 15 * error)).clamp_(min=0) / (1 - 12 * error)
        return farthest - length * (1 - 3 * error) + torch.finfo(self.dtype).tiny * 2**24

    def _passing(self, scores: Tensor, beyond: Tensor, limit: Tensor, k: int, first_query: int, start: int) -> _Pairs:
        # "Not above" rather than "at most": a score that overflowed to NaN excludes nothing.
        group, query = beyond.logical_not_().nonzero(as_tuple=True)
        if len(group) > len(limit) * (4 * k + 64) and not self.last_resort:
            raise _Crowded
        values = scores.flatten(1).index_select(1, group * len(limit) + query)  # (members, candidates)
        member, pair = (values > limit[query]).logical_not_().nonzero(as_tuple=True)
        return _Pairs(first_query + query[pair], start + member * len(beyond) + group[pair], values[member, pair])

    def _settle(self, queries: Tensor, pending: list[_Pairs], settled: list[_Pairs], limit: Tensor, k: int) -> _Pairs:
        """Measure the candidates that still pass, and merge them with those measured before."""
        if not pending:
            return settled[0]
        pairs = _Pairs.joined(pending)
        pairs = pairs[(~(pairs.value > limit[pairs.query]) & (pairs.row < len(self.rows))).nonzero()[:, 0]]
        size = max(1, _MEASURED // queries.shape[1])
        distance = [
            measure(queries.index_select(0, query).double().sub_(self.rows.index_select(0, row)), self.manhattan)
            for query, row in zip(pairs.query.split(size), pairs.row.split(size), strict=True)
        ]
        return _Pairs.joined([*settled, _Pairs(pairs.query, pairs.row, torch.cat(distance))]).best(len(queries), k)


def _first_copies(rows: Tensor, k: int) -> Tensor:
    """Return, in order, the positions of all rows but those that have k equal rows before them."""
    mix = torch.arange(1, rows.shape[1] + 1, dtype=torch.float64, device=rows.device).sin()
    order = torch.cat([(part * mix).sum(1) for part in rows.split(4096)]).argsort(stable=True)
    differs = [(rows[a] != rows[b]).any(1) for a, b in zip(order[1:].split(4096), order[:-1].split(4096), strict=True)]
    run = torch.cat([order.new_zeros(1), torch.cat(differs).cumsum(0)])
    return torch.cat([order[:k], order[k:][run[k:] != run[:-k]]]).sort().values
