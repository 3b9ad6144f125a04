"""Telling Lightning which device a task is already on, in a way that changes nothing else in the program.

Lightning's own set-up of CUDA sets the current device and CUDA_DEVICE_ORDER for good, and reads the precision of matrix
products in a way that raises once the user has set `fp32_precision`.
"""

from typing import Any

import torch
from lightning.pytorch.accelerators import Accelerator, CPUAccelerator
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy

from ptpattern.training.task import TrainingTask


def placement(task: TrainingTask, is_mixed: bool) -> dict[str, Any]:
    """Return the Trainer's arguments for devices, strategy and precision. `is_mixed` asks for bfloat16 autocast."""
    device = task.run.device
    plugins: list[Any] = [MixedPrecision("bf16-mixed", device.type)] if is_mixed else []
    common = {"accelerator": _ReadyAccelerator(), "devices": [device]}
    if task.run.distributed and task.minibatch:
        # Lightning sees one node for each process: they are launched, joined and placed already.
        strategy = DDPStrategy(cluster_environment=_ExistingProcessGroup(), find_unused_parameters=task.is_automatic)
        return common | {"strategy": strategy, "plugins": plugins, "num_nodes": torch.distributed.get_world_size()}
    # Without a plain environment, a Trainer under SLURM expects to be one of many.
    return common | {"strategy": SingleDeviceStrategy(device), "plugins": [*plugins, LightningEnvironment()]}


class _ReadyAccelerator(Accelerator):
    """An accelerator for a list of devices that are ready for use."""

    def get_device_stats(self, device: Any) -> dict[str, Any]:
        is_cuda = torch.device(device).type == "cuda"
        return torch.cuda.memory_stats(device) if is_cuda else CPUAccelerator().get_device_stats(device)

    def setup_device(self, device: torch.device) -> None:
        pass

    def teardown(self) -> None:
        pass

    @staticmethod
    def parse_devices(devices: Any) -> Any:
        return devices

    @staticmethod
    def get_parallel_devices(devices: Any) -> Any:
        return devices

    @staticmethod
    def auto_device_count() -> int:
        return 1

    @staticmethod
    def is_available() -> bool:
        return True

    @staticmethod
    def name() -> str:
        return "as_it_is"


class _ExistingProcessGroup(LightningEnvironment):
    """The environment of a process group that the program has set up."""

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return 0

    def node_rank(self) -> int:
        return torch.distributed.get_rank()

    def teardown(self) -> None:
        """Leave the launcher's variables alone."""
