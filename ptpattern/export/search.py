"""The neighbour search of a graph. torch cannot trace its loops, so nearest.onnxtxt spells them out."""

from importlib import resources
from string import Template
from typing import Any

import torch
from torch import Tensor, nn

from ptpattern.models import KNN

# The name of each metric's ONNX function, and the term that it sums over the columns.
_TERMS = {"Squares": "Mul (difference, difference)", "Absolutes": "Abs (difference)"}
# The most queries, scores and differences that the search holds in memory at once.
_MOST_QUERIES = 32
_MOST_SCORES = 2**22
_MOST_DIFFERENCES = 2**18


class GraphSearch(nn.Module):
    """Takes the place of a model's `traced_search`, as one node that `search_functions` defines."""

    def __init__(self, model: KNN) -> None:
        super().__init__()
        rows = model.searched_rows().detach()
        self.register_buffer("rows", rows)
        origin = rows.mean(0)
        self.register_buffer("origin", origin)
        self.register_buffer("lengths", torch.cat([(block - origin).square().sum(1) for block in rows.split(4096)]))
        self.function = "Absolutes" if model.metric == "manhattan" else "Squares"
        # The matrix product does not bound a Manhattan distance, so there a huge error keeps every row a candidate.
        self.error = 1e100 if model.metric == "manhattan" else 8 * (rows.shape[1] + 8) * torch.finfo(rows.dtype).eps
        self.block = max(1, min(_MOST_QUERIES, _MOST_SCORES // len(rows)))  # queries at a time
        self.chunk = max(16, _MOST_DIFFERENCES // (self.block * rows.shape[1]))  # candidate rows at a time

    def forward(self, x: Tensor, k: int) -> tuple[Tensor, Tensor]:
        sizes = (x.new_tensor([size], dtype=torch.int64) for size in (k, self.block, self.chunk))
        inputs: list[Any] = [x, self.rows, self.origin, self.lengths, x.new_tensor(self.error), *sizes]
        outputs: dict[str, Any] = {"dtypes": [torch.float64, torch.int64], "shapes": [(x.shape[0], k)] * 2}
        raw_distance, position = torch.onnx.ops.symbolic_multi_out(
            f"ptpattern::{self.function}", inputs, version=1, **outputs
        )
        return raw_distance, position


def search_functions() -> list[Any]:
    """Return the ONNX function of nearest.onnxtxt, once for each metric."""
    import onnx.parser
    import onnx_ir

    text = Template(resources.files(__package__).joinpath("nearest.onnxtxt").read_text(encoding="utf-8"))
    protos = (onnx.parser.parse_function(text.substitute(NAME=name, TERM=term)) for name, term in _TERMS.items())
    return list(map(onnx_ir.serde.deserialize_function, protos))
