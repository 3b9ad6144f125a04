"""Rounding learnt numbers to fewer bits, so that a model file compresses better."""

import torch
from torch import Tensor


def rounded(values: Tensor, bits: int) -> Tensor:
    """Return the nearest numbers that have `bits` significant bits. The order and the dtype are preserved.

    >>> rounded(torch.tensor([0.0, 1.1, -700.0]), 3).tolist()
    [0.0, 1.0, -640.0]
    """
    mantissa, exponent = torch.frexp(values)
    return torch.ldexp((mantissa * 2**bits).round(), exponent - bits)
