"""The matrix product of the searches, and how wrong it can be."""

import torch
from torch import Tensor

# `torch.mm` calls MKL, which leaves AVX-512 unused on AMD's processors. oneDNN uses it, at up to twice the speed.
_ONEDNN = torch.backends.mkldnn.is_available() and "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")
_LARGE = 2**22  # multiplications that repay a call to oneDNN


def dots(a: Tensor, b: Tensor, buffer: Tensor) -> Tensor:
    """Return the (M, N) dot products of rows a (M, D) and b (N, D). They may be written into the flat `buffer`."""
    size = len(a) * len(b)
    # oneDNN compiles a kernel for each shape, so it gets only the one that recurs: a whole buffer.
    if _ONEDNN and a.is_cpu and a.dtype == torch.float32 and size == len(buffer) and size * a.shape[1] >= _LARGE:
        return torch.ops.mkldnn._linear_pointwise(a, b, None, "none", [], "")
    return torch.mm(a, b.T, out=buffer[:size].view(len(a), -1))


def product_error(terms: int, dtype: torch.dtype, device: torch.device) -> float:
    """Bound the error of a sum of `terms` products, as a share of the sum of their sizes.

    The bound covers rounding the factors too, also where the program has allowed TF32 or bfloat16 products.
    """
    backend = torch.backends.cuda.matmul if device.type == "cuda" else torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    relaxed = {"tf32": 2**-9, "bf16": 2**-6}.get(backend.fp32_precision, 0) if dtype == torch.float32 else 0
    return (terms + 8) * torch.finfo(dtype).eps / 2 + relaxed
