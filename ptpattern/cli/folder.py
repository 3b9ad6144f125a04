"""A run's folder. It holds all the files of one run, and any other file in it is left alone.

A run is first written to a temporary folder, the draft, whose files then take the earlier run's place. result.json
lists the files with their checksums, so one that the user has added or changed is known to be theirs.
"""

import hashlib
import json
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ptpattern.errors import InputError, listing
from ptpattern.runtime.files import accessing, draft_folder, inherit_permissions, remedy_for, replacing

RESULT = "result.json"


def is_among(path: Path, files: Iterable[Path]) -> bool:
    """Say whether a path leads to one of some files, by any link or spelling."""
    return path.exists() and any(file.exists() and path.samefile(file) for file in files)


def write_file(path: Path, content: str | bytes | Mapping[str, Any]) -> None:
    """Write text, bytes, or a mapping as JSON. The file is replaced only once the new one is whole."""
    if isinstance(content, Mapping):
        content = json.dumps(content, indent=1, ensure_ascii=False) + "\n"
    with replacing(path) as draft:
        draft.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)


@dataclass(frozen=True)
class RunFolder:
    """The folder that a run writes to, with the files that the run reads, which it must not replace."""

    path: Path
    inputs: Sequence[Path] = ()

    def refuse_overwriting(self, names: Iterable[str]) -> None:
        """Refuse a run that would write these files over an input, or over a file that no earlier run wrote."""
        with accessing(self.path, "write"):
            taken = [self.path / name for name in names if _is_taken(self.path / name)]
            used = [file for file in taken if is_among(file, self.inputs)]
            if used:
                raise InputError(f"this run would replace its input {used[0]}. Choose another output_dir.")
            earlier = self._earlier_run() if taken else set()
        foreign = [file for file in taken if file not in earlier]
        if foreign:
            whose = "which no run wrote, or which has changed since"
            raise InputError(f"this run would replace {listing(foreign)}, {whose}. Choose another output_dir.")

    def require_closed(self) -> None:
        """Refuse a run that could not replace the earlier one, as Windows moves no file that a program has open."""
        if sys.platform != "win32":
            return
        for file in sorted(self._outdated()):
            with accessing(file, "write"):
                file.rename(file)  # this changes nothing, but fails if the file is open

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """Yield a folder to write to. Whatever is not published from it is deleted."""
        with accessing(self.path, "write"), draft_folder(self.path) as folder:
            yield folder

    def publish(self, draft: Path, result: Mapping[str, Any]) -> None:
        """Replace the earlier run's files by those of a draft, and result.json. If that fails, no file moves."""
        with accessing(self.path, "write"):
            files = sorted(file for file in draft.rglob("*") if file.is_file())
            checksums = {file.relative_to(draft).as_posix(): _checksum(file) for file in files}
            write_file(draft / RESULT, {**result, "files": checksums})
            names = [RESULT, *checksums]
            self.refuse_overwriting(names)
            outdated = self._outdated()
            for name in names:
                inherit_permissions(self.path / name, draft / name)
            moves = [(file, draft / f".outdated-{number}") for number, file in enumerate(outdated)]
            try:
                _move_all_or_none(moves + [(draft / name, self.path / name) for name in names])
            except PermissionError as error:
                kept = draft.rename(self.path / time.strftime("new-run-%Y-%m-%d_%H-%M-%S"))
                cause = f"cannot replace {error.filename}: {error.strerror}. {remedy_for(error, 'write')}"
                raise InputError(f"{cause} The earlier run stays, and this one is in {kept}.") from error
            shutil.rmtree(draft)
        for folder in sorted({folder for file in outdated for folder in file.parents}, reverse=True):
            if self.path in folder.parents:
                with suppress(OSError):  # it is not empty
                    folder.rmdir()

    def _outdated(self) -> list[Path]:
        """Return the earlier run's files that this run removes: all but its own inputs."""
        return [file for file in self._earlier_run() if not is_among(file, self.inputs)]

    def _earlier_run(self) -> set[Path]:
        """Return the files that the earlier run wrote, and that are still as it left them."""
        result = _result_in(self.path)
        if result is None:
            return set()
        inside = {name: checksum for name, checksum in result["files"].items() if _stays_inside(Path(name))}
        listed = {self.path / name: checksum for name, checksum in inside.items()}
        return {self.path / RESULT, *(file for file in listed if file.is_file() and _checksum(file) == listed[file])}


def _is_taken(path: Path) -> bool:
    return path.exists() or path.is_symlink()


def _stays_inside(name: Path) -> bool:
    return not name.anchor and ".." not in name.parts


def _checksum(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _result_in(folder: Path) -> dict[str, Any] | None:
    """Return the content of a folder's result.json, or None unless a run wrote it."""
    with suppress(OSError, ValueError):
        result = json.loads((folder / RESULT).read_bytes())
        if isinstance(result, dict) and {"format", "model", "params", "data", "files"} <= set(result):
            return result
    return None


def _move_all_or_none(moves: Iterable[tuple[Path, Path]]) -> None:
    with ExitStack() as undoing:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.rename(target)
            undoing.callback(target.rename, source)
        undoing.pop_all()
