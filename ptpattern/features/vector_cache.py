"""Vectors of pretrained encoders on the disk, by the content that they were made from."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

import numpy as np

from ptpattern.errors import note
from ptpattern.runtime.files import cache_folder

_TABLE = "create table if not exists vectors (content blob primary key, vector blob)"


def digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


class VectorCache:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    def get(self, key: bytes) -> np.ndarray | None:
        found = self.database.execute("select vector from vectors where content = ?", [key]).fetchone()
        return found and np.frombuffer(found[0], np.float32)

    def put(self, keys: Sequence[bytes], vectors: np.ndarray) -> None:
        """Each batch is kept at once, so an interrupted run goes on from there. A full disk only costs time."""
        with suppress(sqlite3.Error), self.database:
            self.database.executemany("replace into vectors values (?, ?)", zip(keys, map(bytes, vectors), strict=True))


@contextmanager
def vector_cache(encoder: str) -> Iterator[VectorCache]:
    """Open the cache of the encoder that this text identifies."""
    try:
        file = cache_folder("vectors") / f"{digest(encoder.encode()).hex()[:24]}.sqlite"
        database = sqlite3.connect(file, timeout=60)
        database.execute(_TABLE)
    except (OSError, RuntimeError, sqlite3.Error) as error:
        note(f"vectors are not cached ({error}). Set XDG_CACHE_HOME to a folder that can be written to.")
        database = sqlite3.connect(":memory:")
        database.execute(_TABLE)
    with closing(database):
        database.execute("pragma synchronous = off")
        yield VectorCache(database)
