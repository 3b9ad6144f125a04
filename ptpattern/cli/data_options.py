"""The options under `data`: where a command's rows are, and how they are to be read."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import pandas as pd

from ptpattern.cli.building import build_object
from ptpattern.data import find_column
from ptpattern.data.items import Items, as_items, labels_of
from ptpattern.errors import InputError, note
from ptpattern.io import Table, bundled, load_table
from ptpattern.io.formats import layout_options
from ptpattern.io.loading import Paths, files_of
from ptpattern.options import refuse_unknown
from ptpattern.schema import ReadOptions

_FOR_BUNDLED = {"target", "keep", "drop", "symbolic", "by"}  # the `ReadOptions` that a bundled table takes


@dataclass(frozen=True)
class DataOptions:
    """A bundled table, files or a torch Dataset, with the options of reading that the user has given."""

    name: str | None  # the name of a bundled table
    path: Any  # a file or a folder, or a list of them
    test_path: Any
    stream: bool
    dataset: Mapping[str, Any] | None  # a torch Dataset's `_target_` and arguments
    reading: Mapping[str, Any]  # those of the `ReadOptions` that are given
    workers: int  # processes that read a dataset

    @classmethod
    def of(cls, data: Mapping[str, Any], workers: int) -> Self:
        reading = {key: value for key, value in data.items() if value is not None}
        return cls(
            name=reading.pop("name", None),
            path=reading.pop("path", None),
            test_path=reading.pop("test_path", None),
            stream=reading.pop("stream", False),
            dataset=reading.pop("dataset", None),
            reading=reading,
            workers=workers,
        )

    @property
    def is_bundled(self) -> bool:
        return not (self.path or self.dataset)

    def read_options(self, saved: Mapping[str, Any] | None = None) -> ReadOptions:
        """Return the options of reading. Those that the command gives override those that a model has `saved`."""
        refuse_unknown(self.reading, [option.name for option in fields(ReadOptions)], "data.")
        return ReadOptions(**{**(saved or {}), **self.reading})

    def file_options(self, path: Paths) -> ReadOptions:
        """Return the options for the training or the test file, without those that only the other's format takes."""
        of_both = _layout_options(self.path) | _layout_options(self.test_path)
        defaults = {name: getattr(ReadOptions, name) for name in of_both - _layout_options(path)}
        return replace(self.read_options(), **defaults)

    def for_later_files(self, target: str | None) -> dict[str, Any]:
        """Return the options that a model saves, so that later files are read alike."""
        options = replace(self.read_options().for_new_files(), target=target)
        return {key: value for key, value in vars(options).items() if value not in (None, ())}

    def table(self, labelled: bool = True) -> Table:
        """Return the rows to learn from."""
        options = self.read_options()
        if self.dataset:
            return self.dataset_table(labelled)
        if self.is_bundled:
            return self._bundled_table(options)
        if self.name not in (None, "digits"):  # the default
            note(f"data.path takes the place of data={self.name}.")
        return load_table(self.path, self.file_options(self.path), labelled=labelled)

    def dataset_table(self, labelled: bool = False) -> Table:
        """Return the items of `dataset` as a table, whose one column numbers them."""
        assert self.dataset
        file_options = {"path": self.path, "test_path": self.test_path, "stream": self.stream, **self.reading}
        for name, value in file_options.items():
            if value:
                raise InputError(f"data.{name} is for a file, and does not go with data.dataset. Leave one out.")
        items = as_items(build_object(self.dataset, "data.dataset"), self.workers)
        if not isinstance(items, Items):
            raise InputError("data.dataset._target_ must name a torch Dataset, or a function that makes one.")
        labels = labels_of(items, None)
        if labels is None and labelled:
            raise InputError("the items of data.dataset have no labels. Let it give (x, label).")
        X = pd.DataFrame({"item": range(len(items))})
        return Table(
            X=X,
            y=None if labels is None else pd.Series(labels, name="class"),
            weight=None,
            groups=None,
            lines=X["item"].to_numpy(),
            name=self.dataset["_target_"],
            target=None if labels is None else "class",
            copies=X,
            items=items,
        )

    def _bundled_table(self, options: ReadOptions) -> Table:
        unusable = {"weight", "group", "time"} if self.test_path else set(vars(options)) - _FOR_BUNDLED
        given = [name for name in unusable if self.reading.get(name) not in (None, False, [])]
        if self.stream:
            given.append("stream")
        if options.target not in (None, "class"):
            given.append("target")
        if given:
            raise InputError(f"data.{min(given)} is for a file, and {self.name} is bundled. Give data.path.")
        table = bundled(str(self.name))
        if options.by is None:
            return table
        return replace(table, by=table.X.iloc[:, find_column(options.by, list(table.X), "data.by")])


def _layout_options(path: Paths) -> set[str]:
    """Return the names of the options of layout, such as `sep` or `sheet`, that some files' formats take."""
    return {name for file in files_of(path) for name in layout_options(file)}
