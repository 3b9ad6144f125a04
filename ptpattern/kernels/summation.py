"""Sums that round alike on every CPU, so that distances which differ only by rounding always sort in one order."""

import platform

import torch
from torch import Tensor

_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")


def row_sums(terms: Tensor) -> Tensor:
    """Return the sums over the last axis, added in the order of the compiled search. That is torch's own on x86."""
    if _IS_X86 or not terms.is_cpu or torch.compiler.is_compiling():
        return terms.sum(-1)
    return in_order_of_x86(terms)


def in_order_of_x86(terms: Tensor) -> Tensor:
    """Return the sums over the last axis, added in the order that `torch.sum` takes on x86.

    It fills four registers of four lanes each, and moves them to a second accumulator after every 256 columns.
    """
    width = terms.shape[-1]
    registers = terms.new_zeros(*terms.shape[:-1], 16)
    set_aside = registers
    for end in range(16, width + 1, 16):
        registers = registers + terms[..., end - 16 : end]
        if end % 256 == 0:
            set_aside = set_aside + registers
            registers = torch.zeros_like(registers)
    first, second, third, fourth = (registers + set_aside).split(4, -1)
    for start in range(width - width % 16, width - width % 4, 4):
        first = first + terms[..., start : start + 4]
    lanes = first + second + third + fourth
    total = terms.new_zeros(terms.shape[:-1])
    for term in torch.cat([terms[..., width - width % 4 :], lanes], -1).unbind(-1):
        total = total + term
    return total
