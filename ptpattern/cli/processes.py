"""Several processes on one job: joining those that torchrun or SLURM started, or starting them here."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
import torch.distributed as dist

from ptpattern.cli.environment import environment
from ptpattern.cli.job import Job
from ptpattern.errors import InputError
from ptpattern.options import Count, check_option
from ptpattern.runtime import choose_device

_WAIT_SECONDS = 30  # how long to wait for the other processes to end by themselves
_ON_ONE_NODE = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}


def _rank_variables(rank: int, local_rank: int, size: int, address: str, port: int) -> dict[str, str]:
    """Return the environment variables by which torch.distributed finds a process's place in its group."""
    names = "RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"
    return dict(zip(names, map(str, (rank, local_rank, size, address, port)), strict=True))


def _slurm_variables() -> dict[str, str]:
    """Return the `_rank_variables` of this task of a SLURM step.

    The tasks meet on the step's first node, at a port that is derived from the job's and the step's numbers, unless the
    user sets MASTER_ADDR or MASTER_PORT.
    """
    from lightning.pytorch.plugins.environments import SLURMEnvironment  # its instances refuse a plain --ntasks

    def slurm(name: str) -> int:
        return int(os.environ.get(f"SLURM_{name}", 0))

    nodes = os.environ.get("SLURM_STEP_NODELIST") or os.environ.get("SLURM_NODELIST", "127.0.0.1")
    first_node = SLURMEnvironment.resolve_root_node_address(nodes)
    address = os.environ.get("MASTER_ADDR", "127.0.0.1" if first_node == nodes else first_node)
    port = int(os.environ.get("MASTER_PORT", 15_000 + (101 * slurm("JOB_ID") + slurm("STEP_ID")) % 15_000))
    variables = _rank_variables(slurm("PROCID"), slurm("LOCALID"), slurm("STEP_NUM_TASKS"), address, port)
    return variables | (_ON_ONE_NODE if first_node == nodes else {})


def _start(job: Job, stack: ExitStack) -> dict[str, str]:
    """Return the environment variables that this process needs, after starting the others if no launcher has."""
    from lightning.pytorch.plugins.environments import LightningEnvironment

    if "RANK" in os.environ:
        return {}
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        return _slurm_variables()
    size = job.config["trainer"]["devices"]
    port = LightningEnvironment().main_port
    check_option("trainer.devices", size, Count)
    if choose_device(job.config["device"]).type == "cuda":
        choose_device(f"cuda:{size - 1}")
    threads = max(1, torch.get_num_threads() // size)
    stack.callback(torch.set_num_threads, torch.get_num_threads())
    torch.set_num_threads(threads)
    local = {"OMP_NUM_THREADS": str(threads), **_ON_ONE_NODE}
    command = [sys.executable, "-m", "ptpattern", *job.typed, f"output_dir={job.folder}"]
    for rank in range(1, size):
        variables = os.environ | local | _rank_variables(rank, rank, size, "127.0.0.1", port)
        stack.push(partial(_end, subprocess.Popen(command, env=variables)))
    return local | _rank_variables(0, 0, size, "127.0.0.1", port)


def _end(process: subprocess.Popen[bytes], failure: type[BaseException] | None, *details: object) -> None:
    """End a started process if this one has failed, and otherwise wait for it. `ExitStack` passes the exception."""
    if failure:
        process.kill()
    process.wait(_WAIT_SECONDS)


@contextmanager
def shared(job: Job) -> Iterator[None]:
    """Within this, the job is one of a process group if `trainer=ddp` asks for that."""
    if not job.config["trainer"]["distributed"]:
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(environment(_start(job, stack)))
        job.leads = os.environ["RANK"] == "0"
        cuda = choose_device(job.config["device"]).type == "cuda"
        if cuda:
            # With --gpus-per-task=1, each task sees its own GPU alone, as cuda:0.
            job.config["device"] = f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"
            torch.cuda.set_device(choose_device(job.config["device"]))
        dist.init_process_group("nccl" if cuda and dist.is_nccl_available() else "gloo")
        stack.callback(dist.destroy_process_group)
        try:
            yield
        except InputError:
            if job.leads:
                raise
            raise SystemExit(2) from None  # all processes meet the same mistake, and one says so
