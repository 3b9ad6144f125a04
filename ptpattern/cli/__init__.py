"""The commands. This is the only part that knows Hydra, and it imports nothing heavy before a command runs."""

import errno
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from ptpattern import __version__
from ptpattern.cli.shell import without_single_quotes
from ptpattern.errors import InputError, suggest

COMMANDS = ("train", "predict", "compare", "cluster", "export", "evaluate")

_SIGPIPE = 13  # `signal` lacks this name on Windows


def main(argv: Sequence[str] | None = None) -> NoReturn:
    """Run a command and exit: with 2 for a user's mistake, 1 for a failed job, and 128 + n after signal n."""
    command, *arguments = list(without_single_quotes(sys.argv[1:] if argv is None else argv)) or ["--help"]
    # Standard output may be a table, which must not depend on the locale.
    for stream, encoding in ((sys.stdout, "utf-8"), (sys.stderr, None)):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    previous = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        status = _dispatch(command, arguments)
        sys.stdout.flush()
        sys.exit(status)
    except InputError as error:
        _refuse(str(error))
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    except MemoryError:
        _refuse("the memory has run out. Use fewer rows or columns, or data.stream=true.")
    except OSError as error:
        sys.stdout = None  # or Python would try to flush it again as it exits
        if _is_closed_pipe(error):
            sys.exit(128 + _SIGPIPE)
        place = error.filename or "standard output"  # reading and writing a file report their own errors
        _refuse(f"cannot use {place}: {error.strerror or error}. Make room, or choose another place.")
    finally:
        signal.signal(signal.SIGTERM, previous)


def _is_closed_pipe(error: OSError) -> bool:
    """Say whether the reader of standard output has gone, as `head` does. Windows calls that an invalid argument."""
    is_invalid = sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
    return is_invalid or isinstance(error, BrokenPipeError)


def _refuse(message: str) -> NoReturn:
    print("error:", " ".join(message.splitlines()), file=sys.stderr)
    sys.exit(2)


def _dispatch(command: str, arguments: list[str]) -> int:
    if command == "--version":
        print("ptpattern", __version__)
    elif command in ("--help", "-h", "help"):
        _help(arguments[0] if arguments and arguments[0] in COMMANDS else "ptpattern")
    elif command not in COMMANDS:
        raise InputError(f"{command!r} is not a command. {suggest(command, COMMANDS)}")
    elif {"--help", "-h"} & set(arguments):
        _help(command)
    else:
        from ptpattern.cli.launch import launch

        return launch(command, arguments)
    return 0


def _help(name: str) -> None:
    print((Path(__file__).with_name("help") / f"{name}.txt").read_text(encoding="utf-8"), end="")
