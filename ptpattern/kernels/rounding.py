"""How wrong a matrix product can be, for the searches that use one as a filter."""

import torch


def product_error(terms: int, dtype: torch.dtype, device: torch.device) -> float:
    """Bound the error of a sum of `terms` products, as a share of the sum of their sizes.

    The bound covers rounding the factors too, also where the program has allowed TF32 or bfloat16 products.
    """
    backend = torch.backends.cuda.matmul if device.type == "cuda" else torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    relaxed = {"tf32": 2**-9, "bf16": 2**-6}.get(backend.fp32_precision, 0) if dtype == torch.float32 else 0
    return (terms + 8) * torch.finfo(dtype).eps / 2 + relaxed
