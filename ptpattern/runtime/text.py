"""Users' text made safe to show, and measured in the cells of a terminal."""

import re

from rich.cells import cell_len


def printable(text: str) -> str:
    """Show the control characters in a user's text, instead of letting the terminal obey them."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: repr(found[0])[1:-1], text)


def shortened(text: str, width: int) -> str:
    """Cut out the middle of a text that is too wide, since names often differ only at their ends.

    >>> shortened("concave points error", 12)
    'concav..rror'
    """
    text = printable(text)
    if cell_len(text) <= width:
        return text
    head = text[:width]
    tail = text[-(width // 3) :]
    while cell_len(tail) > width // 3:
        tail = tail[1:]
    while cell_len(head + tail) > width - 2:
        head = head[:-1]
    return f"{head}..{tail}"
