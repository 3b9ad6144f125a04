"""A folder or a zip with a subfolder for each class, as a table of its files."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ptpattern.errors import InputError, caution, listing, note
from ptpattern.io.formats.request import ReadRequest
from ptpattern.io.formats.text import encoding_of
from ptpattern.media.files import Kind, is_litter, kind_of, members, read_bytes, size_of, zip_around
from ptpattern.schema.cells import LONGEST_TEXT, Cells
from ptpattern.schema.field import Role

Parts = tuple[str, ...]  # the components of a relative path

_MOST_FILES = 2_000_000
_MOST_TEXT = 500 * 10**6  # bytes, of all texts together
_SPLITS = ("train", "test", "val", "dev", "eval", "pred")  # Of those after "train", the first present is the test set.
_SPLIT_NAME = re.compile(
    rf"(?i)(?:.*[\W_])?({'|'.join(_SPLITS)})(?:ing|id|idation|uation|ict|ictions?)?(?:[\W_]?(?:set|data|images))?"
)


class _Listing(NamedTuple):
    """The files of a folder or a zip."""

    root: Path  # the folder whose subfolders are the classes, or the splits such as train/ and test/
    kind: Kind
    files: list[Parts]  # the files of that kind, relative to `root`
    others: list[Parts]  # the files of any other kind


def is_folder(path: Path) -> bool:
    """Say whether a path is a folder, a zip, or a folder inside a zip."""
    return path.is_dir() or zip_around(path) is not None


def _walk(folder: Path) -> Iterator[Parts]:
    """Yield the files below a folder. Links are followed, except those that lead back up and would loop."""

    def refuse(error: OSError) -> None:
        raise error

    for place, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(place).resolve()
        folders[:] = [
            name for name in folders if not is_litter(name) and not here.is_relative_to((here / name).resolve())
        ]
        yield from ((*Path(place).relative_to(folder).parts, name) for name in names)


def _files(path: Path) -> list[Parts]:
    if path.is_dir():
        found = _walk(path)
    else:
        archive = zip_around(path)
        assert archive is not None
        inside = path.relative_to(archive).parts
        every = (Path(name).parts for name in members(archive))
        found = (parts[len(inside) :] for parts in every if parts[: len(inside)] == inside and len(parts) > len(inside))
    files = []
    for parts in found:
        files += [] if any(map(is_litter, parts)) else [parts]
        if len(files) > _MOST_FILES:
            raise InputError(f"{path} has over {_MOST_FILES:,} files, the limit. Give a folder with fewer.")
    return sorted(files)


def _listed(path: Path) -> _Listing:
    """Find which kind of media a folder holds, and list its files."""
    files = _files(path)
    counts = Counter(kind_of(parts[-1]) for parts in files)
    if counts["image"] and counts["sound"] and min(counts["image"], counts["sound"]) > len(files) / 10:
        raise InputError(f"{path} has both images and sound. Give a folder of one kind, or a table of their paths.")
    commoner: Kind = "image" if counts["image"] >= counts["sound"] else "sound"
    kind: Kind = commoner if counts[commoner] else "text"
    media = [parts for parts in files if kind_of(parts[-1]) == kind]
    if not media or (kind == "text" and max(map(len, media)) == 1 and (counts[None] or len(media) == 1)):
        what = "a folder" if path.is_dir() else "a .zip"
        remedy = "Give the name of a file" if path.is_dir() else "Unpack it"
        raise InputError(f"{path} is {what} with no images, sound or texts. {remedy}, if it holds a table.")
    others = [parts for parts in files if kind_of(parts[-1]) != kind]
    while len({parts[0] for parts in media}) == 1 and min(map(len, media)) > 2:  # one folder holds all the rest
        path = path / media[0][0]
        media = [parts[1:] for parts in media]
    return _Listing(path, kind, media, others)


def _splits(files: list[Parts]) -> dict[str, str]:
    """Return the subfolder of each split, such as {"train": "training"}, or {} if the subfolders are classes."""
    tops = {parts[0] for parts in files if len(parts) > 1}
    matched = {top: _SPLIT_NAME.fullmatch(top) for top in tops}
    named = {found[1].lower(): top for top, found in matched.items() if found}
    has_classes = any(len(parts) > 2 for parts in files)
    are_splits = has_classes and "train" in named and len(named) == len(tops)
    return {split: named[split] for split in _SPLITS if split in named} if are_splits else {}


def _caution_of_inner_classes(name: str, files: list[Parts]) -> None:
    """Warn if the same subfolders recur under several classes: they may be speakers, or the real classes."""
    inner = Counter(subfolder for _, subfolder in {parts[:2] for parts in files if len(parts) > 2})
    shared = sorted(subfolder for subfolder, count in inner.items() if count > 1)
    if len(shared) > 1:
        classes = listing(sorted({parts[0] for parts in files}), 3)
        caution(f"{name}: the classes are {classes}. If {listing(shared, 3)} are meant, give one of those folders.")


def test_part(path: Path) -> Path | None:
    """Return the test set of a folder that has train/ and test/, if its files are sorted into classes."""
    if not is_folder(path):
        return None
    root, _, files, _ = _listed(path)
    name = next((name for split, name in _splits(files).items() if split != "train"), None)
    return root / name if name and any(parts[0] == name and len(parts) > 2 for parts in files) else None


def read_folder(request: ReadRequest) -> Iterator[Cells]:
    root, kind, files, others = _listed(request.path)
    splits = _splits(files)
    if splits:
        later = [name for split, name in splits.items() if split != "train"]
        name = later[0] if request.like and later else splits["train"]
        if request.like or len(later) > 1:
            note(f"of {request.name}, these rows are those in {name}/. Name a subfolder for others.")
        root = root / name
        files = [parts[1:] for parts in files if parts[0] == name and len(parts) > 1]
    if others:
        may_be_rows = len(others) > 5 or any(len(parts) > 1 and not parts[-1].endswith(".txt") for parts in others)
        tell = caution if may_be_rows else note
        tell(f"{request.name}: these are no {kind} files, and are left out: {listing(map('/'.join, others), 3)}.")
    if request.labelled and max(map(len, files)) == 1:
        raise InputError(f"{request.name} has no subfolders. Put each class's files in a subfolder of its name.")
    if request.labelled:
        _caution_of_inner_classes(request.name, files)
    paths = [str(root.joinpath(*parts)) for parts in files]
    columns = {"file": paths}
    roles: dict[str, Role] = {"file": kind}
    if kind == "text":
        _require_room_for_texts(paths, request.name)
        columns["text"] = list(map(_text, paths))
        roles = {"file": "identifier", "text": "text"}
    labels = [unicodedata.normalize("NFC", parts[0]) if len(parts) > 1 else "" for parts in files]
    columns |= {"class": labels} if any(labels) else {}
    arrays = [pa.array(cells, pa.string()) for cells in columns.values()]
    yield Cells(request.name, list(columns), arrays, np.arange(1, len(paths) + 1), line_noun="file", roles=roles)


def _require_room_for_texts(paths: list[str], source: str) -> None:
    """Refuse texts that are too large in all. Texts are held whole, unlike other media."""
    sizes = list(map(size_of, paths))
    if max(sizes) > LONGEST_TEXT:
        found = f"{paths[np.argmax(sizes)]} has {max(sizes) / 1e6:,.0f} MB"
        raise InputError(f"{found}, and the limit for a text is {LONGEST_TEXT / 1e6:.0f} MB. Cut it up.")
    if sum(sizes) > _MOST_TEXT:
        found = f"the texts of {source} have {sum(sizes) / 1e6:,.0f} MB in all"
        raise InputError(f"{found}, and the limit is {_MOST_TEXT / 1e6:.0f} MB. Use fewer.")


def _text(path: str) -> str:
    content = read_bytes(path)
    encoding = encoding_of(content)
    if encoding is None:
        raise InputError(f"cannot read {path} as text. Save it as UTF-8, or remove it.")
    return content.decode(encoding).removeprefix("\ufeff")
