"""The device that does the work, and its free memory."""

import numpy as np
import torch

from ptpattern.errors import InputError
from ptpattern.runtime.memory import free_host_bytes

CPU = torch.device("cpu")
_GPUS = {"cuda"}
_QUICK_AT_FLOAT64 = {"cpu"}
# How many numbers a block of rows holds: enough to fill a CPU's cache, or to keep a GPU busy.
_BLOCK = {"cpu": 2**20, "cuda": 2**26}


def choose_device(name: str | torch.device) -> torch.device:
    """Turn auto, cpu, cuda or cuda:N into a device that this machine has."""
    kind, _, index = str(name).partition(":")
    if kind == "cpu" or (kind == "auto" and not torch.cuda.is_available()):
        return CPU
    kind = "cuda" if kind == "auto" else kind
    if kind not in _GPUS or not (index or "0").isdecimal():
        raise InputError(f"device={name} is not a device. Choose from auto, cpu, cuda and cuda:N.")
    backend = torch.get_device_module(kind)
    count = backend.device_count()
    if int(index or 0) >= count:
        raise InputError(f"device={name} is missing: PyTorch sees {count} CUDA devices here. Pass device=auto.")
    return torch.device(kind, int(index) if index else backend.current_device())


def free_bytes(device: torch.device = CPU) -> int:
    """Return the free memory of a device. On a GPU, that includes what torch has cached but does not use."""
    if device.type not in _GPUS:
        return free_host_bytes()
    backend = torch.get_device_module(device.type)
    return backend.mem_get_info(device)[0] + backend.memory_reserved(device) - backend.memory_allocated(device)


def has_room(x: torch.Tensor, device: torch.device) -> bool:
    """Say whether all of `x` fits on a device, with memory left to work in. If not, it is sent a block at a time."""
    return x.device == device or not x.is_cpu or 4 * x.nbytes < free_bytes(device)


def require_memory(size: float, what: str, remedy: str, device: torch.device = CPU) -> None:
    """Refuse the work that `what` describes if it needs `size` bytes and fewer are free. Up to 100 MB always pass."""
    if size <= 1e8:
        return
    free = free_bytes(device)
    if size > free:
        raise InputError(f"{what} needs about {size / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB are free. {remedy}")


def block_rows(width: int, device: torch.device) -> int:
    """Return how many rows of `width` numbers to work on at once."""
    return max(256, _BLOCK.get(device.type, _BLOCK["cuda"]) // max(width, 1))


def for_many_passes(centred: torch.Tensor) -> torch.Tensor:
    """Return centred rows in the dtype for an iterative fit: float32 on a GPU, and unchanged on a CPU.

    Rows that were read from a file are float64, at which most GPUs are many times slower.
    """
    return centred if centred.device.type in _QUICK_AT_FLOAT64 else centred.float()


def new_rows(like: torch.Tensor, count: int) -> torch.Tensor:
    """Return an uninitialised tensor of `count` rows that are like those of `like`.

    On a CPU, NumPy allocates it. Unlike torch, NumPy asks for huge pages, which are filled several times faster.
    """
    if not like.is_cpu or type(like) is not torch.Tensor:
        return like.new_empty(count, *like.shape[1:])
    return torch.from_numpy(np.empty((count, *like.shape[1:]), like.detach().numpy().dtype))
