"""The manual's SLURM commands on a real SLURM: one node on loopback, with no control groups and no GPU.

Run it as root, with Debian's slurm-wlm installed: python benchmarks/slurm.py. All its state is in a temporary folder.
The node's two GPUs are only counted, so the tasks work on the CPU.
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pandas as pd
from sklearn.datasets import load_wine

import ptpattern as pp

_CONFIGURATION = """
ClusterName=loopback
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
MpiDefault=none
KillWait=2
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 NodeHostname=localhost CPUs=2 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES State=UP
"""
_TRAIN = [sys.executable, "-m", "ptpattern", "train", "data=wine", "report=false"]


def _said(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def _wait_until(is_so: Callable[[], object], what: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not is_so():
        if time.monotonic() > deadline:
            raise SystemExit(f"waited in vain until {what}")
        time.sleep(0.2)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def _cluster(folder: Path) -> Iterator[None]:
    ports = _free_port(), _free_port()
    (folder / "slurm.conf").write_text(_CONFIGURATION.format(ports=ports, folder=folder))
    (folder / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    munge = ["munged", "--foreground", "--force", *(f"--{flag}={folder}/munge.{end}" for flag, end in files.items())]
    with ExitStack() as stack:
        for command in (munge, ["slurmctld", "-D"], ["slurmd", "-D", "-N", "localhost"]):
            daemon = subprocess.Popen(command, stdout=sys.stderr)
            stack.callback(daemon.wait, 30)
            stack.callback(daemon.terminate)
            _wait_until((folder / "munge.socket").exists, "munged listens")
        _wait_until(lambda: _said("sinfo", "--noheader", "--format=%T") == "idle", "the node is idle", 30)
        yield


def _shared_job(*gpus: str) -> str:
    subprocess.run(["srun", "--ntasks=2", *gpus, *_TRAIN, "model=mlp", "trainer=ddp", "output_dir=two"], check=True)
    X = load_wine(as_frame=True).data
    gap = abs(pp.load("two").predict_proba(X) - pp.load("one").predict_proba(X)).max()
    if gap > 0.01:
        raise SystemExit(f"the probabilities of two tasks differ from those of one process by {gap:.2g}")
    return f"srun --ntasks=2 {' '.join(gpus)}: the probabilities of one process, to {gap:.1g}"


def _sweep_with_a_cancelled_job() -> str:
    launcher = ["hydra/launcher=submitit_slurm", "hydra.launcher.gpus_per_node=1", "hydra.launcher.cpus_per_task=1"]
    sweep = subprocess.Popen([*_TRAIN, "-m", "model=knn", "model.k=1,3,5", *launcher, "output_dir=sweep"])

    def running() -> list[str]:
        return _said("squeue", "--noheader", "--array", "--states=RUNNING", "--sort=i", "--format=%i").split()

    _wait_until(running, "a job runs")
    subprocess.run(["scancel", running()[0]], check=True)
    status = sweep.wait(300)
    board = pd.read_csv("sweep/leaderboard.csv")
    if (status, board["rank"].count(), board["error"].count()) != (1, 2, 1):
        raise SystemExit(f"the sweep ended with the status {status}, and this leaderboard:\n{board}")
    return f"a sweep of 3 jobs: 2 are ranked, and the third says: {board['error'].iloc[-1]}"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, _cluster(Path(folder)):
        os.chdir(folder)
        subprocess.run([*_TRAIN, "model=mlp", "output_dir=one"], check=True)
        lines = [_shared_job("--gpus=2"), _shared_job("--gpus-per-task=1"), _sweep_with_a_cancelled_job()]
        print(_said("srun", "--version"), *lines, sep="\n")


if __name__ == "__main__":
    main()
