"""Progress bars, on a terminal only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


@cache
def _console() -> Any:
    from rich.console import Console

    return Console(stderr=True)


@contextmanager
def progress_bar(title: str, total: float, shown: bool) -> Iterator[Callable[[float, str], None]]:
    """Yield a function that takes the work done so far and a remark. The bar leaves no trace."""
    if not (shown and sys.stderr.isatty()):
        yield lambda done, remark: None
        return
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    remarks = TextColumn("{task.description}", markup=False)
    columns = TextColumn(f"{title:<11}"), BarColumn(28), TimeElapsedColumn(), remarks
    with Progress(*columns, console=_console(), transient=True) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, remark: bar.update(task, completed=done, description=remark)
