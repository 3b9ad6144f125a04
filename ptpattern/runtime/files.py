"""Writing a file so that a crash or a full disk never destroys the one it replaces."""

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from ptpattern.errors import InputError

_DRAFT = ".ptpattern-draft-"
_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def accessing(path: str | os.PathLike[str], verb: str) -> Iterator[None]:
    """Turn an OSError, such as for a name that is too long or a full disk, into an InputError with a remedy."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {verb} {path}: {error.strerror or error}. {remedy_for(error, verb)}") from error


def remedy_for(error: OSError, verb: str) -> str:
    """Return the sentence that tells the user what to do about an OSError. `verb` is what failed, such as "write"."""
    if isinstance(error, PermissionError) and sys.platform == "win32":  # where an open file cannot be replaced
        return f"Close it in any program that has it open, such as Excel, or check who may {verb} it."
    if verb == "write" and error.errno in _OUT_OF_ROOM:
        return "Make room or write elsewhere."
    return f"Check the path, and who may {verb} it."


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """Yield a hidden folder in `parent`, and delete it afterwards. The drafts of killed runs are deleted too."""
    parent.mkdir(parents=True, exist_ok=True)
    for other in parent.glob(f"{_DRAFT}*"):
        if _is_abandoned(other):
            shutil.rmtree(other, ignore_errors=True)
    folder = parent / f"{_DRAFT}{secrets.token_hex(4)}"
    # On Windows, the files of a private folder would stay private once they are moved out of it.
    folder.mkdir(0o777 if sys.platform == "win32" else 0o700)
    with ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        with suppress(OSError, NotImplementedError):  # a file system may have no locks
            cleanup.enter_context(FileLock(folder / "lock"))
        files = folder / "files"
        files.mkdir()
        yield files


def _is_abandoned(draft: Path) -> bool:
    """Say whether a draft's run has ended.

    A run takes the lock before it makes the folder of files, and holds it for as long as it lives.
    """
    with suppress(OSError, NotImplementedError):
        if (draft / "files").exists():
            with FileLock(draft / "lock", timeout=0):
                return True
    return False


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write to, which takes the place of `path` once it is whole and on the disk."""
    with accessing(path, "write"):
        target = Path(os.path.realpath(Path(path).expanduser()))
        if target.exists() and not target.is_file():
            raise InputError(f"cannot write {path}: it is not a plain file. Give the name of a file.")
        with draft_folder(target.parent) as folder:
            draft = folder / target.name
            draft.touch()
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
    """Give `new` the mode of `old`, if that exists, and also its group and owner as far as this user may."""
    if not old.exists():
        return
    status = old.stat()
    with suppress(PermissionError, AttributeError):  # Windows has no chown
        os.chown(new, -1, status.st_gid)
        os.chown(new, status.st_uid, -1)
    shutil.copymode(old, new)
