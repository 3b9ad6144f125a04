"""Opening a file of text, compressed or not."""

import bz2
import gzip
import io
import lzma
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import charset_normalizer

from ptpattern.errors import InputError, note, option
from ptpattern.io.formats.request import ReadRequest

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
SEARCHED = 2**27  # the most bytes that are searched for a sign of the encoding, so that a huge file opens quickly


@contextmanager
def open_text(request: ReadRequest) -> Iterator[IO[str]]:
    """Yield the file's text, with every kind of line end as a newline."""
    with OPENERS.get(request.path.suffix.lower(), open)(request.path, "rb") as file:
        encoding = request.options.encoding or _encoding(file, request.name)
        file.seek(0)
        try:
            yield io.TextIOWrapper(file, encoding)
        except UnicodeError as error:
            remedy = f"Save it as UTF-8, or pass its {option('encoding')}."
            raise InputError(f"{request.name} is not all {encoding} text. {remedy}") from error


def encoding_of(content: bytes) -> str | None:
    """Return the first of `ENCODINGS` in which some bytes are text."""
    found = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=10, preemptive_behaviour=False)
    return min((match.encoding for match in found), key=ENCODINGS.index, default=None)


def _encoding(file: IO[bytes], name: str) -> str:
    stretches = iter(lambda: file.read(2**16) + file.readline(2**24) if file.tell() < SEARCHED else b"", b"")
    # ASCII is the same in UTF-8 and Windows-1252, so the sample is the first stretch with other bytes.
    sample = next((stretch for stretch in stretches if not stretch.isascii()), b"")
    sample += b" " * (len(sample) % 2)  # a line of UTF-16 may have been cut inside its last character
    encoding = encoding_of(sample) or "utf_8"
    if encoding == "cp1252":
        note(f"{name} is read as Windows-1252. If its letters come out wrong, pass {option('encoding')}.")
    return encoding
