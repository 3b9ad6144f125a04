"""The one choice between a kernel's tensor form and its compiled form.

The compiled form of `kernels.MODULE.NAME` is `kernels.compiled.MODULE.NAME`. It takes the same arguments and gives the
same answer, but for rounding. The choice depends on the call alone, never on what ran before, so a seed still gives
one model.
"""

import importlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from importlib.util import find_spec
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from ptpattern.errors import InputError

F = TypeVar("F", bound=Callable[..., Any])

_VARIABLE = "PTPATTERN_KERNELS"
_LEAST_WORK = 2e8  # multiply-adds of the tensor form. A smaller job would not repay the wait for Numba to load.
_small_job = ContextVar("small_job", default=False)


def has_compiled_form(work: Callable[..., float | None]) -> Callable[[F], F]:
    """Return a decorator that lets a kernel run in its compiled form. The kernel then takes no keyword arguments.

    `work` takes the kernel's arguments and returns the cost of the call in multiply-adds, or None if the compiled form
    does not support those arguments.
    """

    def decorate(tensor_form: F) -> F:
        @wraps(tensor_form)
        def kernel(*arguments: Any) -> Any:
            use_compiled = not _is_traced() and _wants_compiled(work(*arguments)) and _can_compile(arguments)
            return (_compiled_form(tensor_form) if use_compiled else tensor_form)(*arguments)

        return cast(F, kernel)

    return decorate


def table_work(x: Tensor, *arguments: Any) -> float:
    """Return the cost of a kernel that passes over x several times. It reaches `_LEAST_WORK` at 2**17 cells."""
    return _LEAST_WORK * x.numel() / 2**17


@contextmanager
def small_job() -> Iterator[None]:
    """Treat all calls inside as small jobs, for work that is done once and is over before Numba would have loaded."""
    token = _small_job.set(True)
    try:
        yield
    finally:
        _small_job.reset(token)


def _wants_compiled(work: float | None) -> bool:
    forced = os.environ.get(_VARIABLE) or "auto"
    if forced not in ("auto", "torch", "compiled"):
        raise InputError(f"{_VARIABLE}={forced} is not possible. Choose from auto, torch and compiled.")
    if forced == "compiled" and not _has_numba():
        raise InputError(f"{_VARIABLE}=compiled needs Numba. Unset NUMBA_DISABLE_JIT, or pip install numba.")
    if work is None:
        return False
    return forced == "compiled" or (forced == "auto" and work >= _LEAST_WORK and not _small_job.get() and _has_numba())


def _is_traced() -> bool:
    return torch.compiler.is_compiling() or torch.compiler.is_exporting() or torch.jit.is_tracing()


def _can_compile(arguments: tuple[Any, ...]) -> bool:
    """Say whether all tensors are plain ones on a CPU. Compiled code reads raw memory, unseen by autograd."""
    for tensor in arguments:
        if isinstance(tensor, Tensor):
            if not tensor.is_cpu or (tensor.requires_grad and torch.is_grad_enabled()):
                return False
            # These are the tensors inside a `torch.func` transform, or with a forward-mode derivative.
            if torch.func.debug_unwrap(tensor) is not tensor or unpack_dual(tensor).tangent is not None:
                return False
    return True


@cache
def _has_numba() -> bool:
    return find_spec("numba") is not None and os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")


@cache
def _compiled_form(tensor_form: Callable[..., Any]) -> Callable[..., Any]:
    package, _, module = tensor_form.__module__.rpartition(".")
    return getattr(importlib.import_module(f"{package}.compiled.{module}"), tensor_form.__name__)
