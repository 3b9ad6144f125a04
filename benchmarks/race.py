"""Timing ptpattern and its peers in turn, at the same work."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

Job = Callable[[], Any]
Row = dict[str, str]

_REST = 0.2  # seconds in which the last library's threads stop spinning
_HOPELESS = 2  # a peer that takes this many times as long as another runs once


@dataclass(frozen=True)
class Setting:
    device: torch.device
    repeats: int
    data: Path

    def timed(self, job: Job) -> tuple[float, Any]:
        time.sleep(_REST)
        start = time.perf_counter()
        answer = job()
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        return time.perf_counter() - start, answer

    def race(
        self, work: str, ours: Job, peers: Mapping[str, Job], agree: Callable[[Any, Any], Any], floor: Job | None = None
    ) -> Row:
        """Return the row of one piece of work. `agree` takes our answer and a peer's."""
        ours()  # imports happen here
        own = bare = math.inf
        theirs = dict.fromkeys(peers, math.inf)
        for _ in range(self.repeats):
            seconds, answer = self.timed(ours)
            own = min(own, seconds)
            for name in [name for name in peers if theirs[name] <= _HOPELESS * min(theirs.values())]:
                seconds, other = self.timed(peers[name])
                if not agree(answer, other):
                    raise SystemExit(f"{work}: the answers of ptpattern and {name} differ.")
                theirs[name] = min(theirs[name], seconds)
            bare = min(bare, self.timed(floor)[0]) if floor else bare
        peer = min(theirs, key=theirs.__getitem__)
        return {
            "work": work,
            "ptpattern": spelt(own),
            "fastest peer": f"{spelt(theirs[peer])}, {peer}",
            "ratio": f"{theirs[peer] / own:.3g}",
            "bare products": spelt(bare) if floor else "",
        }

    def products(self, rows: int, inner: int, columns: int, times: int = 1) -> Job:
        """Return the float32 products (rows, inner) x (inner, columns) alone, in tiles that stay in the cache."""
        height, width = (2048, 1024) if self.device.type == "cpu" else (32768, 4096)
        across = math.ceil(columns / width)
        down = math.ceil(rows / (height * width // math.ceil(columns / across)))
        left = torch.rand(math.ceil(rows / down), inner, device=self.device)
        right = torch.rand(math.ceil(columns / across), inner, device=self.device)
        buffer = left.new_empty(len(left), len(right))

        def multiply() -> None:
            for _ in range(times * down * across):
                torch.mm(left, right.T, out=buffer)

        return multiply


def spelt(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def shape(*sizes: int) -> str:
    return " x ".join(f"{size:,}" for size in sizes)
