"""Writing a file so that a crash or a full disk never destroys the one it replaces."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from ptpattern.errors import InputError

_DRAFT = ".ptpattern-draft-"


@contextmanager
def accessing(path: str | os.PathLike[str], verb: str) -> Iterator[None]:
    """Turn what the system refuses, such as a name that is too long or a full disk, into a message."""
    try:
        yield
    except OSError as error:
        remedy = "Make room or write elsewhere." if verb == "write" else "Check the path, and who may read it."
        raise InputError(f"cannot {verb} {path}: {error.strerror or error}. {remedy}") from error


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """Yield a hidden, private folder, and delete it afterwards. One that a killed run has left beside it goes too."""
    parent.mkdir(parents=True, exist_ok=True)
    for other in parent.glob(f"{_DRAFT}*/files"):
        with suppress(OSError, NotImplementedError), FileLock(other.with_name("lock"), timeout=0):
            shutil.rmtree(other.parent)
    with (
        tempfile.TemporaryDirectory(prefix=_DRAFT, dir=parent, ignore_cleanup_errors=True) as folder,
        ExitStack() as lock,
    ):
        with suppress(OSError, NotImplementedError):  # a file system may have no locks
            lock.enter_context(FileLock(Path(folder, "lock")))
        (files := Path(folder, "files")).mkdir()
        yield files


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write to, which takes the place of `path` once it is whole and on the disk."""
    with accessing(path, "write"):
        target = Path(os.path.realpath(Path(path).expanduser()))
        if target.exists() and not target.is_file():
            raise InputError(f"cannot write {path}: it is not a plain file. Give the name of a file.")
        with draft_folder(target.parent) as folder:
            (draft := folder / target.name).touch()
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            inherit_permissions(target, draft)
            draft.replace(target)


def cache_folder(name: str, root: str | None = None) -> Path:
    """Make and return one of the package's folders among the user's caches."""
    folder = Path(root or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ptpattern", name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def inherit_permissions(old: Path, new: Path) -> None:
    """Give a file the mode of any that it is to replace, and its group and owner as far as this user may."""
    if not old.exists():
        return
    status = old.stat()
    with suppress(PermissionError, AttributeError):  # Windows has no chown
        os.chown(new, -1, status.st_gid)
        os.chown(new, status.st_uid, -1)
    shutil.copymode(old, new)
