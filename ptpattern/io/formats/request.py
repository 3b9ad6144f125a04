"""A file to read, and what is expected of it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ptpattern.data import normalized_name
from ptpattern.errors import InputError, option
from ptpattern.schema.read_options import ReadOptions
from ptpattern.schema.schema import Schema

LABEL_NAMES = ("class", "label", "target", "labels", "classes", "outcome")
STREAM_IT = "The train command reads it in blocks with data.stream=true."


@dataclass(frozen=True)
class ReadRequest:
    """A file to read, with the user's options and, if it follows training, the schema that it must fit."""

    path: Path
    options: ReadOptions
    labelled: bool = True  # whether it must have a label column
    like: Schema | None = None  # the schema of training, if the file is read for a trained model
    whole: bool = True  # whether all rows are read into memory together, and not streamed
    carry: tuple[str, ...] = ()  # the columns to copy beside the predictions
    is_later_file: bool = False  # whether it follows another file of the same table

    @property
    def name(self) -> str:
        return self.path.name or self.path.absolute().name

    @cached_property
    def expected_names(self) -> set[str]:
        """The column names that the options and the training table lead one to expect. Positions are not names."""
        given = [self.options.target, self.options.weight, self.options.group, self.options.time]
        names = [str(name) for name in given if name is not None] + list((self.like and self.like.names_in) or ())
        return {normalized_name(name) for name in names if not name.removeprefix("-").isdecimal()}

    @property
    def _is_second_file(self) -> bool:
        """Whether the options were given for another file: this is a later file of a table, or a test file."""
        return self.is_later_file or (self.labelled and self.like is not None)

    @cached_property
    def skipped(self) -> set[int]:
        """The lines to leave out. A second file shares the first one's options, so its lines are given as name:line."""
        entries = [str(entry).rpartition(":") for entry in self.options.skip]
        return {int(line) for name, _, line in entries if name == self.name or not (name or self._is_second_file)}

    def bad_line(self, line: int, cause: str, line_noun: str = "line", action: str = "Correct it") -> InputError:
        """Return the error for a line, which offers to skip it."""
        remedy = f"{action}, or pass {self.skipping(line)} to leave it out."
        return InputError(f"{self.name}, {line_noun} {line}: {cause}. {remedy}")

    def skipping(self, line: int) -> str:
        """Return the option that leaves out one more line."""
        entries = [*map(str, self.options.skip), f"{self.name}:{line}" if self._is_second_file else str(line)]
        return option("skip", [int(entry) if entry.isdecimal() else entry for entry in entries])
