"""The benchmark. Each module is a suite, whose `rows(setting)` yields the rows of one table."""

import argparse
import importlib
import os
import platform
import warnings
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path

import torch

from benchmarks.race import Setting
from ptpattern.runtime.devices import choose_device

SUITES = ["neighbours", "clusters", "gaussians", "logistic", "networks", "selection", "reading", "latency", "growth"]
SLOW_SUITES = ["accuracy", "shapes", "trees", "datasets", "busy", "decisions", "media"]


def print_table(rows: Iterable[Mapping[str, str]]) -> None:
    """Print Markdown, each row as soon as it is measured."""
    header: list[str] = []
    for row in rows:
        if list(row) != header:
            header = list(row)
            print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
        print("| " + " | ".join(row.values()) + " |", flush=True)


def describe(device: torch.device) -> str:
    cpu = f"{platform.machine()} CPU ({torch.backends.cpu.get_cpu_capability()}), {torch.get_num_threads()} threads"
    hardware = f"{torch.cuda.get_device_name(device)}; peers on {cpu}" if device.type == "cuda" else cpu
    return f"{hardware}; " + ", ".join(f"{name} {version(name)}" for name in ("torch", "scikit-learn", "numpy"))


def main() -> None:
    parser = argparse.ArgumentParser(description="Time ptpattern beside its peers, and check that they agree.")
    parser.add_argument(
        "suites", nargs="*", help=f"of {', '.join(SUITES + SLOW_SUITES)}; all but the last seven by default"
    )
    parser.add_argument("--device", default="cpu", help="ptpattern's; the peers stay on the CPU")
    parser.add_argument("--repeats", type=int, default=5, help="the least time of so many runs counts")
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("PTPATTERN_DATA", Path(__file__).parents[2] / "shared" / "data"),
        help="the folder of public tables; rows that need one are left out without it",
    )
    given = parser.parse_args()
    unknown = set(given.suites) - {*SUITES, *SLOW_SUITES}
    if unknown:
        parser.error(f"there is no suite {unknown.pop()}")
    setting = Setting(choose_device(given.device), given.repeats, given.data)
    warnings.simplefilter("ignore")  # a fixed number of iterations is no failure to converge
    print(describe(setting.device))
    suites = (importlib.import_module(f"benchmarks.{name}") for name in given.suites or SUITES)
    print_table(row for suite in suites for row in suite.rows(setting))
