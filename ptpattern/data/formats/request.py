"""A file to read, and what is expected of it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ptpattern.columns import folded
from ptpattern.data.reading import Reading
from ptpattern.data.remedies import listed
from ptpattern.data.schema import Schema

LABEL_NAMES = ("class", "label", "target", "labels", "classes", "outcome")


@dataclass(frozen=True)
class Request:
    path: Path
    reading: Reading
    labelled: bool = True
    like: Schema | None = None
    whole: bool = True  # otherwise the rows need not fit in memory together

    @property
    def name(self) -> str:
        return self.path.name

    @cached_property
    def expected_names(self) -> set[str]:
        """The column names that the options and the training table lead one to expect. Positions are not names."""
        names = [
            self.reading.target,
            self.reading.weight,
            self.reading.group,
            *((self.like and self.like.names_in) or ()),
        ]
        return {folded(name) for name in names if name is not None and not str(name).removeprefix("-").isdecimal()}

    @property
    def _is_test_file(self) -> bool:
        return self.labelled and self.like is not None

    @cached_property
    def skipped(self) -> set[int]:
        """The lines to leave out. A test file shares its options with the training file, so it has to be named."""
        entries = [str(entry).rpartition(":") for entry in self.reading.skip]
        return {int(line) for name, _, line in entries if name == self.name or not (name or self._is_test_file)}

    def skipping(self, line: int) -> str:
        """Return the option that leaves out one more line."""
        entries = [*map(str, self.reading.skip), f"{self.name}:{line}" if self._is_test_file else str(line)]
        return listed("data.skip", entries)
