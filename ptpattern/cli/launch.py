"""Handing a command to Hydra, as one run or as a sweep."""

import contextlib
import importlib
import sys
import time
import uuid
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from ptpattern.cli.environment import environment
from ptpattern.cli.overrides import CONF, explained, protected, value_of
from ptpattern.errors import InputError

_LEAVE_A_FOLDER = ("train", "compare", "cluster")


class _Unreported(BaseException):
    """Carries an error past Hydra, which adds lines of its own to any `Exception`."""


def job(config: DictConfig) -> None:
    """Run one job. A launcher may call this in another process, so all that it needs is in the configuration."""
    from ptpattern.cli.job import Job

    about = HydraConfig.get()
    command, _, sweep = about.job.name.partition("-")
    work = Job.of(config, Path(about.runtime.output_dir), about)
    try:
        if about.mode == RunMode.MULTIRUN:
            importlib.import_module("ptpattern.cli.sweep").run_job(work, command, sweep)
        else:
            with work.noting():
                importlib.import_module(f"ptpattern.cli.{command}").run(work)
    except (InputError, BrokenPipeError) as error:
        raise _Unreported(error) from None


def _new_folder() -> Path:
    stamp = time.strftime("%Y-%m-%d_%H-%M-%S")
    for attempt in range(1, 1000):
        with contextlib.suppress(FileExistsError):
            (folder := Path("outputs", stamp + f"_{attempt}" * (attempt > 1))).mkdir(parents=True)
            break
    return folder


def launch(command: str, typed: list[str]) -> int:
    arguments, folder, token = [protected(argument) for argument in typed], None, uuid.uuid4().hex
    argv = sys.argv
    try:
        flags = [a for a in arguments if a in ("-m", "--multirun")]
        arguments = [a for a in arguments if a not in flags]  # Hydra wants the overrides in one unbroken row
        added = [f"hydra.job.name={command}-{token}"]
        if command in _LEAVE_A_FOLDER:
            given = (value_of(key, arguments) for key in ("hydra.sweep.dir", "hydra.run.dir", "output_dir", "resume"))
            folder = Path(str(next(filter(None, given), None) or _new_folder()).replace("\\${", "${")).expanduser()
            if (resume := value_of("resume", arguments)) and not Path(resume).expanduser().is_dir():
                raise InputError(f"resume={resume} is not a folder. Give the output_dir of the interrupted run.")
            added += [protected(f"output_dir={folder}")]
            arguments = [a for a in arguments if not a.startswith("output_dir=")]
        over_seeds = flags and not isinstance(value_of("seed", arguments), int | None)
        if over_seeds and not value_of("validation.seed", arguments):
            added += ["validation.seed=0"]  # the jobs of a sweep over seeds share their folds too
        at = next((i for i, a in enumerate(arguments) if "=" in a and not a.startswith("-")), len(arguments))
        sys.argv = [argv[0], *flags, *arguments[:at], *added, *arguments[at:]]  # which is where Hydra reads them
        with environment(HYDRA_FULL_ERROR="1"):  # or Hydra would print its own report of an exception, and exit with 1
            hydra.main(str(CONF), command, version_base="1.3")(job)()
    except _Unreported as carrier:
        raise carrier.args[0] from None
    except (HydraException, OmegaConfBaseException) as error:
        raise explained(error, command, [*flags, *arguments]) from None
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"cannot use {error.filename}: {error.strerror}. Choose another output_dir.") from None
    finally:
        sys.argv = argv
        if folder:
            with contextlib.suppress(OSError):
                folder.rmdir()  # only if nothing was written
    if folder and (folder / "multirun.yaml").exists():
        return importlib.import_module("ptpattern.cli.sweep").gather(folder, token)
    return 0
