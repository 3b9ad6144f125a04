"""`train like=RUN`: an earlier run's model, hyperparameters and decision, for new rows.

The model and its steps come from the saved file, so a comparison's winner or an ensemble is repeated as any other.
With `model=NAME`, they are those of the row of that name in a comparison's leaderboard.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from sklearn.base import clone

from ptpattern.base.serialization import Unavailable
from ptpattern.cli.building import with_options
from ptpattern.cli.candidates import read_candidates
from ptpattern.cli.job import Job
from ptpattern.cli.overrides import CONF, value_of
from ptpattern.data import find_column, normalized_name
from ptpattern.errors import InputError, caution, listing, note, option, quiet, suggest
from ptpattern.estimators import Classifier, load
from ptpattern.io.loading import column_names, files_of
from ptpattern.models import MODELS
from ptpattern.runtime import accessing
from ptpattern.saving import model_file
from ptpattern.schema.read_options import ROLE_OPTIONS, texts_of


def _saved(run: str) -> Classifier:
    saved = load(run, "cpu")
    if not isinstance(saved, Classifier):
        raise InputError(
            f"like={run} is a run of cluster, and has no classifier to repeat. Give one of train or compare."
        )
    return saved


def _configuration(run: str) -> dict[str, Any]:
    """Return the configuration of an earlier run. A model that was saved from Python has none."""
    file = Path(run).expanduser()
    file = file / "config.yaml" if file.is_dir() else file.with_name("config.yaml")
    if model_file.located(run).name != "model.safetensors" or not file.with_name("result.json").exists():
        return {}
    with accessing(file, "read"):
        return yaml.safe_load(file.read_bytes())


def _columns_by_name(saved: Classifier) -> dict[str, Any]:
    """Return a saved model's options about columns, with each column given by its name.

    A position holds for the earlier file alone, and a role that was inferred there might not be inferred again.
    """
    fields = saved.schema_.fields
    features = [field.name for field in fields]
    in_file = saved.schema_.order or features
    non_features = {role: saved.source_[role] for role in ("weight", "group", "time") if role in saved.source_}
    named: dict[str, Any] = {role: in_file[find_column(each, in_file, role)] for role, each in non_features.items()}
    for role in ROLE_OPTIONS:
        named[role] = [features[find_column(each, features, role)] for each in getattr(saved, role)]
    named["symbolic"] = [field.name for field in fields if field.role == "symbol"]
    named["text"] = [field.name for field in fields if field.role == "text"]
    return named


def _match_columns(job: Job, saved: Classifier) -> None:
    """Drop from the inherited roles any column that the new file lacks, and warn of lost and new columns."""
    data = job.config["data"]
    schema = saved.schema_
    with quiet(UserWarning):  # the same warnings come when the file is read
        names = column_names(data["path"], job.data.file_options(data["path"]))
    present = set(map(normalized_name, names))
    given = {role: texts_of(data[role]) for role in ROLE_OPTIONS if job.gives(f"data.{role}")}
    non_features = [data[role] for role in ("target", "weight", "group", "time") if job.gives(f"data.{role}")]
    with_given_role = {normalized_name(name) for each in (*given.values(), non_features) for name in each}
    inheritable = present - with_given_role
    for role in ROLE_OPTIONS:
        if role not in given:
            data[role] = [name for name in data[role] or () if normalized_name(name) in inheritable] or None
    known = {normalized_name(name) for name in (*schema.order, *(schema.names_in or ()), data["target"])}
    lost = [name for name in schema.used_names if schema.named and normalized_name(name) not in present]
    if lost:
        name = files_of(data["path"])[0].name
        caution(f"{name} lacks {listing(lost)}, which the earlier model used. This one may be worse.")
    new = [name for name in names if schema.order and normalized_name(name) not in known | with_given_role]
    if new:
        caution(f"the earlier run had no column {listing(new)}. To leave it out, pass {option('drop', new)}.")


def _inherit_options(job: Job, group: str, options: Mapping[str, Any]) -> None:
    """Copy options into one group of the job's configuration, except those that the command line gives."""
    for name, value in options.items():
        if value not in ((), []) and not job.gives(f"{group}.{name}"):
            job.config[group][name] = _for_yaml(value)


def _inherit_data(job: Job, saved: Classifier, earlier: Mapping[str, Any] | None) -> None:
    """Give the job the earlier run's `data`: all of it, or for a new file only the way to read it."""
    path = job.data.path
    if path is None and not (job.gives("data") or job.data.dataset):
        if earlier is None:
            raise InputError(f"like={job.config['like']} does not say which rows it had. Give them as data.path.")
        _inherit_options(job, "data", earlier)
    elif path is not None:
        reading = saved.source_ | _columns_by_name(saved) | {"stream": bool(earlier and earlier["stream"])}
        _inherit_options(job, "data", reading)
        if earlier and not job.data.stream:  # a stream has no metrics by group
            _inherit_options(job, "data", {"by": earlier.get("by")})
        _match_columns(job, saved)


def _typed_options(job: Job) -> dict[str, Any]:
    """Return the options of the model that the command itself gives."""
    typed = re.findall(r"^\+*model\.(\w+)", "\n".join(job.overrides), re.MULTILINE)
    return {key: job.config["model"][key] for key in typed if key != "name"}


def _take_defaults(job: Job, name: str) -> None:
    """Give the job the defaults of `model=NAME`.

    Hydra has not loaded them if a sweep also names a row of a leaderboard, for which conf/ has no file.
    """
    defaults = yaml.safe_load((CONF / "model" / f"{name}.yaml").read_bytes())
    job.config["model"] = {"name": name} | _typed_options(job)
    _inherit_options(job, "decision", defaults.get("decision", {}))


def _take_row(job: Job, run: str, name: str, row: Mapping[str, Any]) -> None:
    """Point the job's model at a row of a comparison's leaderboard.

    `arguments_of_row` reads these keys: "anew" has the model's options from the command line, and "with_steps" says
    whether the row's feature steps are used too.
    """
    config = job.config
    config["model"] = {"name": name.removesuffix("+finetune"), "like": run, "row": name, "anew": _typed_options(job)}
    config["model"]["with_steps"] = not job.gives("features")
    if not job.gives("finetune"):
        config["finetune"] = bool(row["finetuning"])


def _take_named_model(job: Job, run: str, name: str, earlier: Mapping[str, Any]) -> Mapping[str, Any]:
    """Give the job the model that it names, and return the options with that model's priors and calibration.

    Those may differ from the ones that the earlier run's winner was saved with.
    """
    rows = read_candidates(run) if "budget" in earlier else {}
    if name in rows:
        _take_row(job, run, name, rows[name])
        return rows[name]
    if name in MODELS and not job.gives("model"):
        _take_defaults(job, name)
    elif not job.gives("model"):
        cause = f"model={name} is neither a model nor a row of {run} that can be saved"
        raise InputError(f"{cause}. {suggest(name, [*rows, *MODELS])}")
    cause = f"{run} has no result for {name}" if rows else f"{run} is no comparison"
    note(f"{cause}, so {name} starts from its default options and steps. The data, decision and folds are that run's.")
    job.config_files.append(model_file.located(run))
    return earlier.get("decision", {})


def inherit(job: Job) -> None:
    """Give a job each option of the run that `like` names, unless the command line overrides it."""
    config = job.config
    run = config.get("like")
    if not run:
        return
    saved = _saved(run)
    earlier = _configuration(run)
    _inherit_data(job, saved, earlier.get("data"))
    decision = saved.decision_.portable().changed_options()
    name = value_of("model", job.overrides) or value_of("model.name", job.overrides)
    if name:
        model_options = _take_named_model(job, run, str(name), earlier)
        decision |= {key: model_options[key] for key in ("priors", "calibration") if key in model_options}
    else:
        config["model"] = {"name": saved.chosen_model().key(), "like": run}
    _inherit_options(job, "decision", _for_yaml({key: value for key, value in decision.items() if value is not None}))
    _inherit_options(job, "validation", {"metric": saved.promised_.get("metric", "risk")})
    if earlier and not (job.gives("validation") or job.gives("validation.folds")):
        _inherit_options(job, "validation", earlier["validation"])
    if saved.monotone and not job.gives("monotone"):
        names = [field.name for field in saved.schema_.fields]
        config["monotone"] = [[names[find_column(at, names, "monotone")], str(c)] for at, c in saved.monotone.items()]
    config["seed"] = config["seed"] if job.gives("seed") else saved.seed
    config["like"] = None


def _for_yaml(value: Any) -> Any:
    """Return an option as plain lists, dicts and scalars, which YAML can write."""
    if isinstance(value, dict):
        return {key: _for_yaml(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(map(_for_yaml, value)) if isinstance(value, list | tuple) else value


def arguments_of_run(run: str) -> dict[str, Any]:
    """Return an earlier run's model, steps and fine-tuning, not fitted, as arguments of `Classifier`."""
    saved = _saved(run)
    for value in saved.get_params().values():
        if isinstance(value, Unavailable):
            cause = f"like={run} cannot repeat a model that needs {value.name}, as a model file holds no code"
            remedy = "Name its module in imports if it is a class, or else add model=network and the network's options"
            raise InputError(f"{cause}. {remedy}.")
    return {name: clone(getattr(saved, name), safe=False) for name in ("model", "features", "finetuning")}


def arguments_of_row(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the model of the row that a job's `model` points at, and its steps unless the command has its own."""
    row = read_candidates(config["like"])[config["row"]]
    model = with_options(row["model"], config["anew"])
    return {"model": model, "features": row["features"]} if config["with_steps"] else {"model": model}
