"""One job's options, and the objects that they describe."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from omegaconf import DictConfig, OmegaConf

from ptpattern.cli.building import build_features, build_object
from ptpattern.cli.data_options import DataOptions
from ptpattern.cli.folder import RunFolder, is_among
from ptpattern.cli.overrides import config_file
from ptpattern.cli.spelling import as_override
from ptpattern.cli.validation_options import ValidationOptions
from ptpattern.errors import Caution, InputError, Note, note, spelling_options
from ptpattern.estimators import Classifier, load
from ptpattern.io import load_table
from ptpattern.runtime import accessing
from ptpattern.runtime.importing import import_own
from ptpattern.runtime.text import printable
from ptpattern.saving import model_file
from ptpattern.schema.read_options import texts_of


@dataclass
class Job:
    """One run of a command, or one job of a sweep: its configuration, its folder and its notes so far."""

    config: dict[str, Any]
    folder: Path
    overrides: list[str] = field(default_factory=list)
    in_sweep: bool = False
    notes: list[str] = field(default_factory=list)
    leads: bool = True  # whether this process is the one that writes files and prints; rank 0 under DDP
    config_files: list[Path] = field(default_factory=list)
    typed: list[str] = field(default_factory=list)  # the command's name and its arguments, as the user gave them
    device: str = ""  # if set, it overrides the configured device

    def __post_init__(self) -> None:
        for name in texts_of(self.config.get("imports")):
            import_own(name)

    @classmethod
    def of(cls, config: DictConfig, folder: Path, hydra: Any, typed: list[str]) -> Self:
        resolved: Any = OmegaConf.to_container(config, resolve=True)
        relative = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
        sources = (source.path for source in hydra.runtime.config_sources if source.schema == "file")
        files = [config_file(source, hydra.job.config_name) for source in sources]
        return cls(resolved, relative, list(hydra.overrides.task), config_files=files, typed=typed)

    @property
    def data(self) -> DataOptions:
        return DataOptions.of(self.config.get("data", {}), self.config.get("trainer", {}).get("workers", 0))

    @property
    def validation(self) -> ValidationOptions:
        return ValidationOptions(**self.config.get("validation", {}))

    @property
    def inputs(self) -> list[Path]:
        """The files that the job reads."""
        model = self.config.get("model") or {}
        costs = self.config.get("decision", {}).get("costs")
        named = [*texts_of(self.data.path), self.data.test_path, self.config.get("calibration_path")]
        named += [costs, model.get("rules")]
        files = [Path(name).expanduser() for name in named if isinstance(name, str)]
        saved = [model_file.located(path) for path in (self.config.get("model_path"), model.get("like")) if path]
        return [*files, *saved, *self.config_files]

    @property
    def run_folder(self) -> RunFolder:
        """The folder of the whole run. A sweep's jobs share it, and each has its own `folder` inside."""
        return RunFolder(Path(self.config["output_dir"]) if self.in_sweep else self.folder, self.inputs)

    def gives(self, key: str) -> bool:
        """Say whether the user gave this option on the command line."""
        return any(override.lstrip("+").startswith(f"{key}=") for override in self.overrides)

    def output(self) -> str | None:
        """Return the file that `output` names. Refuse one that is among the inputs."""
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
        """Collect notes and warnings in `notes`, each once, instead of printing them.

        If the job is then refused, the refusal is the only line that the user sees.
        """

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
        """Print the collected notes and warnings."""
        if not self.leads:
            return
        for line in self.notes:
            print(printable(line), file=sys.stderr)

    def estimator_options(self) -> dict[str, Any]:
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
        read_options = self.data.read_options(model.source_).for_new_files()
        table = load_table(path, read_options, like=model.schema_)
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
        """Return the options of the decision that are given. The value `none` turns a saved option off."""
        given = {key: value for key, value in self.config["decision"].items() if value is not None}
        return {key: None if value == "none" else value for key, value in given.items()}
