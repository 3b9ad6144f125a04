"""A second device that computes on the CPU, but behaves as CUDA does.

It refuses mixed devices and `.numpy()`. It notes each time that the host would have to wait for it, each sum whose
order CUDA leaves to chance, and the shapes of its tensors.
"""

import traceback
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map

from ptpattern.runtime import devices

NAME = "twin"

_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_", "_unsafe_index_put"}
_WAITING = {
    *("_local_scalar_dense", "equal", "nonzero", "masked_select", "bincount", "repeat_interleave"),
    *("_unique2", "unique_dim", "unique_consecutive", "_linalg_check_errors", "_linalg_eigh", "_linalg_svd"),
}


@dataclass
class Log:
    waits: Counter = field(default_factory=Counter)  # by their place in the package
    chance_sums: set = field(default_factory=set)
    shapes: set = field(default_factory=set)
    free_bytes: int = 2**34


class Backend(backend_registration._DummyBackendModule):
    """What `torch.cuda` is to CUDA."""

    log = None

    def is_available(self):
        return self.log is not None

    def device_count(self):
        return int(self.is_available())

    def mem_get_info(self, device):
        return self.log.free_bytes, self.log.free_bytes

    def memory_reserved(self, device):
        return 0

    memory_allocated = memory_reserved

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


BACKEND = Backend()


class OnTwin(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        layout = {"strides": host.stride(), "storage_offset": host.storage_offset(), "dtype": host.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, host.shape, **layout, device=torch.device(NAME, 0))
        tensor.host = host
        BACKEND.log.shapes.add(tuple(host.shape))
        return tensor

    def __repr__(self):
        return f"OnTwin({self.host!r})"

    def numpy(self, *, force=False):
        if not force:
            raise TypeError(f"can't convert {NAME}:0 device type tensor to numpy. Use Tensor.cpu() first.")
        return self.detach().cpu().numpy()

    def tolist(self):
        return self.detach().cpu().tolist()

    def __format__(self, form):
        return format(self.detach().cpu(), form)

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy

    def __reduce_ex__(self, protocol):
        raise TypeError(f"a tensor on {NAME}:0 would not unpickle on a machine without one.")

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})


def _place():
    frames = (frame for frame, _ in traceback.walk_stack(None) if "ptpattern" in Path(frame.f_code.co_filename).parts)
    return next((f"{Path(frame.f_code.co_filename).name}:{frame.f_code.co_name}" for frame in frames), "elsewhere")


def _is_host(value):
    return isinstance(value, torch.Tensor) and not isinstance(value, OnTwin)


def _note_transfer(is_upload, non_blocking):
    if not (is_upload and non_blocking):
        BACKEND.log.waits[_place()] += 1


def _check(name, args, kwargs):
    """Refuse what CUDA refuses. It takes a CPU's single numbers, and its indexes at the price of a wait."""
    indexes = [index for index in args[1] if index is not None] if name in _INDEXING else []
    others = tree_leaves((args[0], args[2:]) if indexes else (args, kwargs))
    is_written = name.endswith("_") and _is_host(args[0])
    if is_written or (indexes and _is_host(args[0])) or any(_is_host(each) and each.ndim for each in others):
        raise RuntimeError(f"{name} expected all tensors to be on the same device, but found {NAME}:0 and cpu")
    if name in _WAITING or any(_is_host(index) or index.dtype == torch.bool for index in indexes):
        BACKEND.log.waits[_place()] += 1


def _is_left_to_chance(name, args):
    if name == "bincount":
        return len(args) > 1 and args[1] is not None
    if name.rstrip("_") not in ("index_add", "scatter_add") or not args[0].is_floating_point():
        return False
    axis = args[1] if args[2].ndim > 1 else 0
    return bool((args[2].sort(axis).values.diff(dim=axis) == 0).any())


def _run(operation, args, kwargs):
    name, target = operation.overloadpacket.__name__, kwargs.get("device")
    tensors = {id(each.host): each for each in tree_leaves((args, kwargs)) if isinstance(each, OnTwin)}
    stays = bool(tensors) if target is None else target.type == NAME
    if not (tensors or stays):
        return operation(*args, **kwargs)
    if name == "_to_copy" and stays != bool(tensors):
        _note_transfer(stays, kwargs.get("non_blocking"))
    elif name == "copy_" and _is_host(args[0]) != _is_host(args[1]):
        _note_transfer(stays := _is_host(args[1]), args[2:] == (True,))
    elif tensors:
        _check(name, args, kwargs)
    if stays and (generator := kwargs.get("generator")) and generator.device.type != NAME:
        raise RuntimeError(f"{name} expected a generator of {NAME}, but found {generator.device}")
    given = args, kwargs
    args, kwargs = tree_map(lambda each: each.host if isinstance(each, OnTwin) else each, (args, kwargs))
    if _is_left_to_chance(name, args):
        BACKEND.log.chance_sums.add(f"{name} in {_place()}")
    result = operation(*args, **kwargs | ({"device": torch.device("cpu")} if target else {}))
    if torch.Tag.inplace_view in operation.tags:  # which changes the wrapper's shape too
        return return_and_correct_aliasing(operation, *given, given[0][0])

    def placed(each):
        if not isinstance(each, torch.Tensor) or not stays:
            return each
        return tensors[id(each)] if id(each) in tensors and operation._schema.is_mutable else OnTwin(each)

    with torch.inference_mode(torch.is_inference_mode_enabled() and not operation.is_view):
        return tree_map(placed, result)


class _Factories(TorchDispatchMode):
    """Sees the calls that have no tensor on the twin yet."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})


def register():
    """Call this before any backward pass, as autograd counts the devices only once."""
    backend_registration._setup_privateuseone_for_python_backend(NAME, BACKEND)


@contextmanager
def plugged_in():
    """Yield the device's log. Within this, ptpattern takes `device="twin"`."""
    torch._C._set_only_lift_cpu_tensors(True)  # or torch.tensor would reach the device unseen
    try:
        with (
            patch.object(BACKEND, "log", Log()),
            patch.object(devices, "_GPUS", {"cuda", NAME}),
            patch.object(torch.Tensor, "pin_memory", lambda tensor: tensor),
            torch.autograd.set_multithreading_enabled(False),
            _Factories(),
        ):
            yield BACKEND.log
    finally:
        torch._C._set_only_lift_cpu_tensors(False)
