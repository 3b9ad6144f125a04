"""Reading a file by its path, which may lead into a zip, as photos.zip/cat/1.jpg does."""

import os
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Literal

from ptpattern.errors import InputError, described

Kind = Literal["image", "sound", "text"]

MOST_BYTES = 256 * 10**6
_UTF8_FLAG = 0x800  # the bit by which a zip says that a member's name is in UTF-8
_SUFFIXES: dict[Kind, str] = {
    "image": ".png .jpg .jpeg .jfif .bmp .gif .tif .tiff .webp .avif .ppm .pgm .heic",
    "sound": ".wav .flac .ogg .opus .mp3 .aif .aiff .au .m4a",
    "text": ".txt",
}
_KINDS = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


def kind_of(name: str) -> Kind | None:
    """Return the kind of media that a file's suffix stands for, or None."""
    return _KINDS.get(name[name.rfind(".") :].lower())


def is_litter(part: str) -> bool:
    """Say whether a file or folder is one that a system leaves behind, such as .DS_Store."""
    return part.startswith(".") or part.lower() in ("__macosx", "thumbs.db", "desktop.ini", "@eadir", "icon\r")


@lru_cache(4)
def _opened(path: Path, stamp: tuple[int, int], process: int) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    """Return an open zip, and its members by name.

    `stamp` and `process` are only cache keys. A zip that has changed is opened anew, and so is one in a forked process,
    which would otherwise share its parent's position in the file.
    """
    archive = zipfile.ZipFile(path)
    by_name = {}
    for member in archive.infolist():
        name = member.filename.replace("\\", "/")
        if not member.flag_bits & _UTF8_FLAG:  # many programs write UTF-8 without saying so
            utf8 = name.encode("cp437").decode(errors="replace")
            name = name if "\ufffd" in utf8 else utf8
        if not name.endswith("/"):
            by_name[Path(unicodedata.normalize("NFC", name).lstrip("/")).as_posix()] = member
    return archive, by_name


def zip_around(path: Path) -> Path | None:
    """Return the zip that a path is, or leads into."""
    return next((each for each in (path, *path.parents) if each.suffix.lower() == ".zip" and each.is_file()), None)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size


def version(path: str) -> tuple[str, int, int]:
    """Return a cache key that changes when a file does: its absolute path, and its or its zip's time and size."""
    with naming(path):
        return str(Path(path).absolute()), *_stamp(_on_disk(path) or zip_around(Path(path)) or Path(path))


def members(archive: Path) -> dict[str, zipfile.ZipInfo]:
    """Return the files in a zip, by their paths within it."""
    with naming(str(archive)):
        return _opened(archive.absolute(), _stamp(archive), os.getpid())[1]


def _on_disk(path: str) -> Path | None:
    """Return the file at a path, or None. It does not look into zips.

    A path from a table has composed accents, and the names of files from a Mac may have decomposed ones.
    """
    return next((each for each in map(Path, (path, unicodedata.normalize("NFD", path))) if each.is_file()), None)


def exists(path: str) -> bool:
    """Say whether a path leads to a file, on the disk or in a zip."""
    try:
        is_on_disk = bool(_on_disk(path))
        archive = None if is_on_disk else zip_around(Path(path))
    except (OSError, ValueError):  # no file can have such a name
        return False
    return is_on_disk or (archive is not None and Path(path).relative_to(archive).as_posix() in members(archive))


def _member(path: str) -> tuple[zipfile.ZipFile, zipfile.ZipInfo]:
    archive = zip_around(Path(path))
    assert archive is not None
    opened, by_name = _opened(archive.absolute(), _stamp(archive), os.getpid())
    return opened, by_name[Path(path).relative_to(archive).as_posix()]


def size_of(path: str) -> int:
    """Return a file's size in bytes, unpacked. Refuse a path that leads to no file."""
    if not exists(path):
        raise InputError(f"there is no file {path}. Correct its path, or leave its row out.")
    with naming(path):
        file = _on_disk(path)
        return file.stat().st_size if file else _member(path)[1].file_size


def read_bytes(path: str) -> bytes:
    size = size_of(path)
    if size > MOST_BYTES:
        limit = f"the limit is {MOST_BYTES / 1e6:.0f} MB"
        raise InputError(f"{path} has {size / 1e6:,.0f} MB, and {limit}. Make it smaller.")
    with naming(path):
        file = _on_disk(path)
        return file.read_bytes() if file else zipfile.ZipFile.read(*_member(path))


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Turn an error in reading a file into a refusal that names it.

    Each decoder has its own dozen ways to say that a file is damaged.
    """
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = described(error).partition("<_io")[0].rstrip(". ")[:120]
        raise InputError(f"cannot read {path} ({cause}). Mend it, save it in a common format, or remove it.") from error
