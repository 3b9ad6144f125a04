"""`train like=RUN`: an earlier run's model, order and decision, for new rows.

The model and its steps come from the saved file, so a comparison's winner or an ensemble is repeated as any other.
"""

from pathlib import Path
from typing import Any

import yaml
from sklearn.base import clone

from ptpattern.cli.job import Job
from ptpattern.core import accessing, find_column
from ptpattern.errors import InputError
from ptpattern.estimators import Classifier, load
from ptpattern.io import model_file
from ptpattern.schema.read_options import ROLE_OPTIONS


def _saved(run: str) -> Classifier:
    if not isinstance(saved := load(run, "cpu"), Classifier):
        raise InputError(
            f"like={run} is a run of cluster, and has no classifier to repeat. Give one of train or compare."
        )
    return saved


def _configuration(run: str) -> dict[str, Any]:
    """A model that was saved from Python has none."""
    file = Path(run).expanduser()
    file = file / "config.yaml" if file.is_dir() else file.with_name("config.yaml")
    if model_file.located(run).name != "model.safetensors" or not file.with_name("result.json").exists():
        return {}
    with accessing(file, "read"):
        return yaml.safe_load(file.read_bytes())


def _columns_by_name(saved: Classifier) -> dict[str, Any]:
    """A position holds for the earlier file alone, or for the earlier X."""
    features = [field.name for field in saved.schema_.fields]
    in_file = saved.schema_.order or features
    apart = {role: saved.source_[role] for role in ("weight", "group", "time") if role in saved.source_}
    named: dict[str, Any] = {role: in_file[find_column(each, in_file, role)] for role, each in apart.items()}
    for role in ROLE_OPTIONS:
        named[role] = [features[find_column(each, features, role)] for each in getattr(saved, role)]
    return named


def inherit(job: Job) -> None:
    """Give a job each option of the run that `like` names, unless the command gives it anew."""
    config = job.config
    if not (run := config.get("like")):
        return
    saved, earlier = _saved(run), _configuration(run)
    decision = {name: _plain(value) for name, value in saved.decision_.portable().changed_options().items()}
    data = saved.source_ | _columns_by_name(saved)
    if config["data"]["path"] is None and not job.gives("data"):
        if not earlier:
            raise InputError(f"like={run} does not say which rows it had. Give them as data.path.")
        data = earlier["data"]
    data |= {"stream": earlier.get("data", {}).get("stream", False)}
    validation = dict(earlier.get("validation") or {"metric": saved.promised_.get("metric", "risk")})
    if job.gives("validation") or job.gives("validation.folds"):
        validation = {"metric": validation.get("metric", "risk")}
    for group, options in {"data": data, "decision": decision, "validation": validation}.items():
        given = {name: _plain(value) for name, value in options.items() if value not in ((), [])}
        config[group] |= {name: value for name, value in given.items() if not job.gives(f"{group}.{name}")}
    config["seed"] = config["seed"] if job.gives("seed") else saved.seed
    config["like"], config["model"] = None, {"name": saved.chosen_model().key(), "like": run}


def _plain(value: Any) -> Any:
    """Write an option as YAML can."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def recipe(run: str) -> dict[str, Any]:
    """Return the arguments of `Classifier` that say what to fit."""
    saved = _saved(run)
    return {name: clone(getattr(saved, name), safe=False) for name in ("model", "features", "finetuning")}
