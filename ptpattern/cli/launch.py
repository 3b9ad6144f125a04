"""Handing a command to Hydra, as one run or as a sweep."""

import argparse
import contextlib
import gc
import importlib
import shutil
import sys
import time
import uuid
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import InterpolationKeyError, OmegaConfBaseException

from ptpattern.cli.environment import environment
from ptpattern.cli.lost_jobs import outliving_lost_jobs
from ptpattern.cli.overrides import (
    CONF,
    adapted_to_like,
    adapted_to_model_name,
    config_file,
    explained,
    protected,
    quoted,
    refuse_idle_keys,
    value_of,
)
from ptpattern.errors import InputError

_COMMANDS_WITH_A_FOLDER = ("train", "compare", "cluster", "evaluate")
_FOLDER_KEYS = ("hydra.sweep.dir", "hydra.run.dir", "output_dir")
_NO_HYDRA_FILES = ("hydra.output_subdir=null", "hydra.job_logging.handlers.file.delay=true")
_NO_LOG = ["hydra.job_logging.root.handlers=[console]", "hydra.job_logging.root.level=WARNING"]


class _Unreported(BaseException):
    """Carries an error past Hydra, which adds lines of its own to any `Exception`."""


def _imported(name: str) -> Any:
    """Import a module of `cli`, with the garbage collector paused if torch is still to be loaded.

    torch brings very many long-lived objects. They are frozen afterwards, so that the collector never scans them.
    """
    if "torch" in sys.modules or not gc.isenabled():
        return importlib.import_module(f"ptpattern.cli.{name}")
    gc.disable()
    try:
        return importlib.import_module(f"ptpattern.cli.{name}")
    finally:
        gc.freeze()
        gc.enable()


def _run_job(config: DictConfig, typed: list[str]) -> float | None:
    """Run one job. A launcher may call this in another process, so all that it needs is in its arguments."""
    hydra_config = HydraConfig.get()
    command = hydra_config.job.name
    module = _imported("sweep" if hydra_config.mode == RunMode.MULTIRUN else command)
    try:
        job = _imported("job").Job.of(config, Path(hydra_config.runtime.output_dir), hydra_config, typed)
        refuse_idle_keys(command, job.config, job.overrides)
        if hydra_config.mode == RunMode.MULTIRUN:
            return module.run_job(job, command)
        with job.noting():
            return module.run(job)
    except (InputError, OSError, MemoryError) as error:
        raise _Unreported(error) from None


def _new_folder() -> Path:
    """Make a folder in outputs/ that is named after the time, and return it."""
    stamp = time.strftime("%Y-%m-%d_%H-%M-%S")
    for attempt in range(1, 1000):
        with contextlib.suppress(FileExistsError):
            folder = Path("outputs", stamp if attempt == 1 else f"{stamp}_{attempt}")
            folder.mkdir(parents=True)
            break
    return folder


def _with_config_file(command: str, arguments: list[str]) -> tuple[list[str], Any]:
    """Adapt the arguments to any configuration file that Hydra's flags name.

    Return the arguments and the file's content. The content is empty unless the file is the user's own, as opposed to
    the config.yaml of an earlier run.
    """
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "--config-path", "-cd", "-cp", dest="folder")
    parser.add_argument("--config-name", "-cn", dest="name")
    flags, others = parser.parse_known_args(arguments)
    if not (flags.folder and flags.name):
        return arguments, {}
    file = config_file(flags.folder, flags.name)
    if not file.is_file():
        return arguments, {}
    content: Any = OmegaConf.to_container(OmegaConf.load(file))
    if file.name != "config.yaml" or not file.with_name("result.json").exists():
        return arguments, content
    # The configuration of a comparison, or of a run `like` another, does not describe its model. Its model file does.
    is_comparison = "budget" in content  # no other command has that option
    if command == "train" and (is_comparison or "like" in content.get("model", ())):
        return _with_overrides(others, [protected(f"like={file.parent}")]), {}
    return _with_overrides(arguments, _NO_LOG), {}


def _given_folder(arguments: list[str], user_config: Any) -> Path | None:
    """Return the output folder that the arguments or the user's configuration file name, or None."""
    resume = value_of("resume", arguments)
    if resume and not Path(resume).expanduser().is_dir():
        raise InputError(f"resume={resume} is not a folder. Give the output_dir of the interrupted run.")
    setup_globals()  # for ${now:...}
    values = {key: value_of(key, arguments) for key in _FOLDER_KEYS}
    given = {key: value for key, value in values.items() if value}
    if "output_dir" in given and len(set(given.values())) > 1:
        raise InputError(f"{' and '.join(given)} name different folders. Give output_dir alone.")
    text = next(iter(given.values()), resume) or user_config.get("output_dir")
    with contextlib.suppress(InterpolationKeyError):  # only a job can resolve its own options
        text = text and OmegaConf.create([str(text)])[0]
    return Path(text).expanduser() if text else None


def _with_overrides(arguments: list[str], added: list[str]) -> list[str]:
    """Return the arguments with some overrides added.

    Hydra wants the overrides in one unbroken sequence, after the flags and their values.
    """
    at = next((i for i, word in enumerate(arguments) if "=" in word and not word.startswith("-")), len(arguments))
    return [*arguments[:at], *added, *arguments[at:]]


def _accepting_hydras_parser() -> contextlib.AbstractContextManager[Any]:
    """Return a context in which argparse accepts Hydra's parser.

    Hydra 1.3 gives argparse a help text that is no str, which Python refuses from 3.14 on.
    `hydra.main` builds that parser itself, and no other public function runs a sweep.
    """
    if sys.version_info < (3, 14):
        return contextlib.nullcontext()
    return patch.object(argparse.ArgumentParser, "_check_help", lambda *_: None)


def launch(command: str, typed: list[str]) -> int:
    """Run a command with its arguments as the user `typed` them, and return the exit status."""

    def job(config: DictConfig) -> float | None:
        return _run_job(config, [command, *typed])

    sweep_flags = [word for word in typed if word in ("-m", "--multirun")]
    arguments, user_config = _with_config_file(command, [protected(word) for word in typed if word not in sweep_flags])
    if command == "train":
        arguments = adapted_to_model_name(adapted_to_like(arguments))
    # These are given here, and not in conf/, so that they hold for a saved config.yaml too.
    added = [f"hydra.job.name={command}"]
    draft = None
    status = 0
    added += [f"++{setting}" for setting in _NO_HYDRA_FILES]
    # After a success a given folder stays, even if it is empty: another of the job's processes is about to write there.
    with contextlib.ExitStack() as on_failure, contextlib.ExitStack() as on_exit:
        on_exit.callback(setattr, sys, "argv", sys.argv)
        try:
            if command in _COMMANDS_WITH_A_FOLDER:
                given = _given_folder(arguments, user_config)
                folder = given or _new_folder()
                if not given:
                    on_exit.callback(_remove_if_empty, folder)
                elif not given.exists():
                    on_failure.callback(_remove_if_empty, folder)
                if sweep_flags and "${" in str(folder):
                    raise InputError(f"the jobs of a sweep share one folder, so it cannot be {folder}.")
                draft = folder / f"unfinished-sweep-{uuid.uuid4().hex[:8]}"
                on_exit.callback(_remove_if_no_model, draft)
                arguments = [word for word in arguments if not word.startswith(("output_dir=", "hydra.sweep.dir="))]
                # A hydra.run.dir that the user has typed comes after this one, and wins.
                added += [protected(f"output_dir={folder}"), "hydra.run.dir=${output_dir}"]
                added += [f"hydra.sweep.dir={quoted(str(draft))}"]
                on_exit.enter_context(outliving_lost_jobs(draft))
            elif sweep_flags:
                raise InputError(f"{command} does not sweep. Leave out -m.")
            else:
                added += ["hydra.run.dir=."]
            sweeps_seeds = sweep_flags and not isinstance(value_of("seed", arguments), int | None)
            if sweeps_seeds and not value_of("validation.seed", arguments):
                added += ["validation.seed=0"]  # the jobs of a sweep over seeds share their folds too
            sys.argv = [sys.argv[0], *sweep_flags, *_with_overrides(arguments, added)]  # Hydra reads them there
            # Hydra would print its own report of an exception.
            with environment({"HYDRA_FULL_ERROR": "1"}), _accepting_hydras_parser():
                hydra.main(str(CONF), command, version_base="1.3")(job)()
        except BrokenExecutor:  # when one worker dies, joblib gives up all of them
            print("error: a worker was killed, so the sweep ended early.", file=sys.stderr)
            status = 1
        except _Unreported as carrier:
            raise carrier.args[0] from None
        except (HydraException, OmegaConfBaseException) as error:
            raise explained(error, command, [*sweep_flags, *arguments]) from None
        except OSError as error:
            raise InputError(f"cannot use {error.filename}: {error.strerror}. Choose another output_dir.") from None
        if draft and draft.exists():
            status |= _imported("sweep").gather(draft, [command, *typed])
        if not status:
            on_failure.pop_all()
        return status


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def _remove_if_no_model(draft: Path) -> None:
    """Remove a draft that holds no model. The finished jobs of a sweep that was stopped are kept."""
    with contextlib.suppress(OSError):
        if not any(draft.rglob("model.safetensors")):
            shutil.rmtree(draft)
