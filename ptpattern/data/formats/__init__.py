"""The readers of each file format. All yield `Cells`, and none decides what a column means."""

import lzma
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ptpattern.data.cells import Cells
from ptpattern.data.formats.delimited import read_delimited
from ptpattern.data.formats.layout import HEAD_ROWS
from ptpattern.data.formats.request import Request
from ptpattern.data.formats.text import OPENERS, open_text
from ptpattern.errors import InputError, suggest


def read_cells(request: Request) -> Iterator[Cells]:
    with open_text(request) as file:
        head = [line.removeprefix("\ufeff") for line in islice(file, HEAD_ROWS)]
        yield from read_delimited(head, file, request)
