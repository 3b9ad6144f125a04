"""Progress bars, on a terminal and in a notebook."""

import html
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

Show = Callable[[float, str], None]  # takes the work done so far, and a remark

_PAUSE = 0.5  # seconds between two changes of a notebook's bar, and before the first
_cell_has_a_bar = ContextVar("cell_has_a_bar", default=False)


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def progress_bar(title: str, total: float, shown: bool) -> AbstractContextManager[Show]:
    """Return a context that shows a progress bar, yields the function that updates it, and then erases it.

    A notebook shows only the outermost of nested bars, as each bar would add an output to the cell.
    """
    if shown and in_notebook() and not _cell_has_a_bar.get():
        return _notebook_bar(title, total)
    if shown and sys.stderr.isatty() and not in_notebook():
        return _terminal_bar(title, total)
    return nullcontext(lambda done, remark: None)


@cache
def _console() -> Any:
    from rich.console import Console

    return Console(stderr=True)


@contextmanager
def _terminal_bar(title: str, total: float) -> Iterator[Show]:
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    remarks = TextColumn("{task.description}", markup=False)
    columns = TextColumn(f"{title:<11}"), BarColumn(28), TimeElapsedColumn(), remarks
    with Progress(*columns, console=_console(), transient=True) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, remark: bar.update(task, completed=done, description=remark)


@contextmanager
def _notebook_bar(title: str, total: float) -> Iterator[Show]:
    """Show a progress bar in a notebook. rich's bar would need ipywidgets there."""
    from IPython.display import DisplayHandle

    handle = DisplayHandle()
    start = time.monotonic()
    last_shown = start

    def show(done: float, remark: str) -> None:
        nonlocal last_shown
        now = time.monotonic()
        if now - last_shown < _PAUSE:
            return
        bar = f'<progress value="{done:.2f}" max="{total}"></progress>'
        text = f"{title} {bar} {now - start:.0f} s &nbsp; {html.escape(remark)}"
        send = handle.display if last_shown == start else handle.update
        send({"text/html": text}, raw=True)
        last_shown = now

    token = _cell_has_a_bar.set(True)
    try:
        yield show
    finally:
        _cell_has_a_bar.reset(token)
        if last_shown != start:
            handle.update({"text/html": ""}, raw=True)
