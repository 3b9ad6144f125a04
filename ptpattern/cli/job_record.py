"""The file in which a job of a sweep says what it was, and whether it failed."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from ptpattern.cli.folder import write_file

FILE_NAME = "job.json"


@dataclass(frozen=True)
class JobRecord:
    """The content of job.json. It is written before the job trains, so that a killed job leaves one too."""

    model: str
    overrides: Sequence[str]
    notes: Sequence[str] = ()
    error: str | None = "the job did not finish"  # None once it has written all its results

    def write(self, folder: Path) -> None:
        write_file(folder / FILE_NAME, asdict(self))

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(**json.loads((folder / FILE_NAME).read_bytes()))
