"""Vectors of pretrained encoders on the disk, by the content that they were made from."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

import numpy as np

from ptpattern.errors import note
from ptpattern.runtime.files import cache_folder

_TABLE = "pragma synchronous = off; create table if not exists vectors (content blob primary key, vector, checksum)"


def digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


class VectorCache:
    """The vectors of the encoder that a text identifies. A cache that is full, damaged or locked only costs time."""

    def __init__(self, encoder: str) -> None:
        self.name, self.is_usable = f"{digest(encoder.encode()).hex()[:24]}.sqlite", True

    def get(self, keys: Iterable[bytes]) -> dict[bytes, np.ndarray]:
        found = {}
        with self._database() as database:
            for key in keys:
                for vector, checksum in database.execute(
                    "select vector, checksum from vectors where content = ?", [key]
                ):
                    if checksum == digest(vector):
                        found[key] = np.frombuffer(vector, np.float32)
        return found

    def put(self, keys: Sequence[bytes], vectors: np.ndarray) -> None:
        """Each batch is kept at once, so an interrupted run goes on from there."""
        rows = [(key, bytes(vector), digest(bytes(vector))) for key, vector in zip(keys, vectors, strict=True)]
        with self._database() as database:
            database.executemany("replace into vectors values (?, ?, ?)", rows)

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        database = sqlite3.connect(":memory:")
        with self._giving_up():
            if self.is_usable:
                database = sqlite3.connect(cache_folder("vectors") / self.name, timeout=10)
        with closing(database), self._giving_up(), database:
            with self._giving_up():
                database.executescript(_TABLE)
            yield database

    @contextmanager
    def _giving_up(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, TypeError, sqlite3.Error) as error:
            if self.is_usable:
                note(f"vectors are not cached ({error}). Delete the cache, or set XDG_CACHE_HOME to another folder.")
            self.is_usable = False
