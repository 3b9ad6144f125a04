"""The commands. This is the only part that knows Hydra, and it imports nothing heavy before a command runs."""

import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from ptpattern import __version__
from ptpattern.errors import InputError, suggest

COMMANDS = ("train", "predict", "compare", "cluster", "export")


def main(argv: Sequence[str] | None = None) -> NoReturn:
    """Run a command and exit: with 2 for a user's mistake, 1 for a failed job, and 128 + n after signal n."""
    command, *arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    previous = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        sys.exit(_dispatch(command, arguments))
    except InputError as error:
        print("error:", " ".join(str(error).splitlines()), file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        sys.stdout = None  # the reader has gone, as `head` does, so there is nowhere to flush to
        sys.exit(128 + 13)
    finally:
        signal.signal(signal.SIGTERM, previous)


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
