"""One job's options, and the objects that they describe."""

import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd
from omegaconf import DictConfig, OmegaConf

from ptpattern.cli.building import build_features, build_object
from ptpattern.cli.folder import RunFolder, is_among
from ptpattern.cli.spelling import as_override
from ptpattern.data import find_column
from ptpattern.data.items import Items, as_items, labels_of
from ptpattern.errors import Caution, InputError, Note, note, spelling_options
from ptpattern.estimators import Classifier, load
from ptpattern.io import Table, bundled, load_table
from ptpattern.io.formats import layout_options
from ptpattern.io.loading import Paths, files_of
from ptpattern.options import refuse_unknown
from ptpattern.runtime import accessing
from ptpattern.runtime.importing import import_own
from ptpattern.runtime.text import printable
from ptpattern.saving import model_file
from ptpattern.schema import ReadOptions
from ptpattern.schema.read_options import texts_of

_SOURCES = ("name", "path", "test_path", "stream", "dataset")  # of data's keys, those that are no `ReadOptions`


@dataclass
class Job:
    config: dict[str, Any]
    folder: Path
    overrides: list[str] = field(default_factory=list)
    in_sweep: bool = False
    notes: list[str] = field(default_factory=list)
    leads: bool = True  # whether this is the one process that writes
    config_files: list[Path] = field(default_factory=list)
    typed: list[str] = field(default_factory=list)  # the command's name and its arguments, as the user gave them
    device: str = ""  # in place of the configured one

    def __post_init__(self) -> None:
        for name in texts_of(self.config.get("imports")):
            import_own(name)

    @classmethod
    def of(cls, config: DictConfig, folder: Path, hydra: Any, typed: list[str]) -> Self:
        plain: Any = OmegaConf.to_container(config, resolve=True)
        nearby = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
        sources = (source.path for source in hydra.runtime.config_sources if source.schema == "file")
        files = [Path(source, hydra.job.config_name).with_suffix(".yaml") for source in sources]
        return cls(plain, nearby, list(hydra.overrides.task), config_files=files, typed=typed)

    @property
    def inputs(self) -> list[Path]:
        """The files that the job reads."""
        data, decision, model = (self.config.get(group) or {} for group in ("data", "decision", "model"))
        named = [*texts_of(data.get("path")), data.get("test_path"), decision.get("costs"), model.get("rules")]
        named += [self.config.get("calibration_path")]
        files = [Path(name).expanduser() for name in named if isinstance(name, str)]
        saved = [model_file.located(path) for path in (self.config.get("model_path"), model.get("like")) if path]
        return [*files, *saved, *self.config_files]

    @property
    def run_folder(self) -> RunFolder:
        return RunFolder(Path(self.config["output_dir"]) if self.in_sweep else self.folder, self.inputs)

    def gives(self, key: str) -> bool:
        """Say whether the command itself has this option."""
        return any(override.lstrip("+").startswith(f"{key}=") for override in self.overrides)

    def output(self) -> str | None:
        """Return the file that `output` names, which is none of the inputs."""
        output = self.config["output"]
        if output:
            with accessing(output, "write"):
                if is_among(Path(output).expanduser(), self.inputs):
                    raise InputError(f"output={output} would replace an input. Choose another name.")
        return output

    def refuse_idle(self, message: str) -> None:
        """Refuse an option that has no effect. In a sweep it may be meant for other jobs, so there it gets a note."""
        if not self.in_sweep:
            raise InputError(message)
        note(message)

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Collect notes and warnings, each once. A refusal is then the only line that the user sees."""

        def collect(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
            line = f"{'note' if issubclass(category, Note) else 'warning'}: {message}"
            if line not in self.notes:
                self.notes.append(line)

        with warnings.catch_warnings(), spelling_options(as_override):
            warnings.simplefilter("always", Note)
            warnings.simplefilter("always", Caution)
            warnings.showwarning = collect
            yield

    def tell(self) -> None:
        if not self.leads:
            return
        for line in self.notes:
            print(printable(line), file=sys.stderr)

    def read_options(self, saved: Mapping[str, Any] | None = None) -> ReadOptions:
        given = {key: value for key, value in self.config.get("data", {}).items() if value is not None}
        options = {key: value for key, value in given.items() if key not in _SOURCES}
        refuse_unknown(options, [option.name for option in fields(ReadOptions)], "data.")
        return ReadOptions(**{**(saved or {}), **options})

    def file_options(self, path: Paths) -> ReadOptions:
        """Return the options for the training or the test file, without those that only the other's format takes."""
        options = self.read_options()
        data = self.config["data"]
        files = files_of(data["path"]) + files_of(data["test_path"])
        of_other = set().union(*map(layout_options, files)).difference(*map(layout_options, files_of(path)))
        return replace(options, **{name: getattr(ReadOptions, name) for name in of_other})

    def dataset(self, labelled: bool = False) -> Table | None:
        """Return the items of `data.dataset`, if that is given."""
        data = self.config["data"]
        if not data.get("dataset"):
            return None
        for name in (name for name, value in data.items() if value and name not in ("name", "dataset")):
            raise InputError(f"data.{name} is for a file, and does not go with data.dataset. Leave one out.")
        workers = self.config.get("trainer", {}).get("workers", 0)
        items = as_items(build_object(data["dataset"], "data.dataset"), workers)
        if not isinstance(items, Items):
            raise InputError("data.dataset._target_ must name a torch Dataset, or a function that makes one.")
        labels = labels_of(items, None)
        if labels is None and labelled:
            raise InputError("the items of data.dataset have no labels. Let it give (x, label).")
        X = pd.DataFrame({"item": range(len(items))})
        y = labels and pd.Series(labels, name="class")
        name = data["dataset"]["_target_"]
        return Table(X, y, None, None, X["item"].to_numpy(), name, labels and "class", copies=X, items=items)

    def table(self, labelled: bool = True) -> Table:
        data = self.config["data"]
        options = self.read_options()
        items = self.dataset(labelled)
        if items is not None:
            return items
        if data["path"]:
            if data["name"] not in (None, "digits"):  # the default
                note(f"data.path takes the place of data={data['name']}.")
            return load_table(data["path"], self.file_options(data["path"]), labelled=labelled)
        of_files = set(vars(options)) - {"target", "keep", "drop", "symbolic", "by"}
        idle = {"weight", "group", "time"} if data["test_path"] else of_files
        given = [name for name in (*idle, "stream") if data.get(name) not in (None, False, [])]
        if options.target not in (None, "class"):
            given.append("target")
        if given:
            raise InputError(f"data.{min(given)} is for a file, and {data['name']} is bundled. Give data.path.")
        table = bundled(data["name"])
        by = options.by
        return table if by is None else replace(table, by=table.X.iloc[:, find_column(by, list(table.X), "data.by")])

    def common(self) -> dict[str, Any]:
        """Return the options that a `Classifier` and a `Clusterer` both take."""
        config = self.config
        trainer = {key: value for key, value in config.get("trainer", {}).items() if key != "devices"}
        trainer |= {"precision": str(trainer.get("precision", 32)), "progress": self.leads and not self.in_sweep}
        trainer = build_object({key: value for key, value in trainer.items() if value is not None}, "trainer")
        if isinstance(trainer.get("callbacks"), dict):  # by name, as Hydra's templates have them
            trainer["callbacks"] = list(trainer["callbacks"].values())
        if isinstance(trainer.get("logger"), str) or trainer.get("callbacks"):
            trainer.setdefault("log_dir", self.folder / "logs")
        if "resume" in config:
            trainer["checkpoints"] = self.checkpoints
        features = build_features(config["features"])
        device = self.device or config["device"]
        return {"features": features, "device": device, "seed": config["seed"], "trainer": trainer}

    @property
    def checkpoints(self) -> Path:
        return Path(self.config.get("resume") or self.run_folder.path).expanduser() / "checkpoints"

    def source(self, target: str | None) -> dict[str, Any]:
        """Return how later files are to be read."""
        options = replace(self.read_options().for_new_files(), target=target)
        return {key: value for key, value in vars(options).items() if value not in (None, ())}

    def saved_model(self) -> Any:
        """Load `model_path`, with the decision that the options give."""
        if not self.config["model_path"]:
            raise InputError("model_path is missing. Give the model.safetensors that train wrote.")
        model = load(self.config["model_path"], self.config.get("device", "cpu"))
        given = self.decision()
        path = self.config.get("calibration_path")
        if (given or path) and not isinstance(model, Classifier):
            raise InputError("a cluster model makes no decision by cost. Leave out the decision options.")
        if not path:
            return model.with_decision(**given) if given else model
        meanings = self.read_options(model.source_).for_new_files()
        table = load_table(path, meanings, like=model.schema_)
        model = model.calibrate(table.X, table.y, table.weight, **given)
        if not (model.decision_.tuned_options or model.unfamiliar):
            raise InputError("calibration_path has no effect alone. Add an option such as decision.calibration=auto.")
        return model

    def monotone(self) -> Any:
        """Return the option `monotone` as a classifier takes it.

        Hydra's mappings cannot have every column's name as a key, so pairs are taken too.
        """
        given: Any = self.config.get("monotone")
        is_pairs = isinstance(given, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in given)
        return dict(given) if is_pairs else given

    def decision(self) -> dict[str, Any]:
        """Return the options of the decision that are given. `none` takes a saved one away."""
        given = {key: value for key, value in self.config["decision"].items() if value is not None}
        return {key: None if value == "none" else value for key, value in given.items()}
