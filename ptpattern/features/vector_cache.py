"""A disk cache of pretrained encoders' vectors, keyed by a hash of the content that each was made from."""

import hashlib
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing

import numpy as np

from ptpattern.errors import note
from ptpattern.runtime.files import cache_folder

_SETUP_SQL = "pragma synchronous = off; create table if not exists vectors (content blob primary key, vector, checksum)"


def digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


class VectorCache:
    """The vectors of one encoder, which a string identifies. A full, damaged or locked cache only costs time."""

    def __init__(self, encoder: str) -> None:
        self.name = f"{digest(encoder.encode()).hex()[:24]}.sqlite"
        self.is_usable = True

    def get(self, keys: Iterable[bytes]) -> dict[bytes, np.ndarray]:
        """Return the vectors of those keys that the cache holds intact."""
        query = "select content, vector, checksum from vectors where content = ?"
        return {
            key: np.frombuffer(vector, np.float32)
            for key, vector, checksum in self._execute(query, ([key] for key in keys))
            if isinstance(vector, bytes) and checksum == digest(vector)
        }

    def put(self, keys: Sequence[bytes], vectors: np.ndarray) -> None:
        """Store vectors under their keys. Each batch is kept at once, so an interrupted run goes on from there."""
        rows = [(key, bytes(vector), digest(bytes(vector))) for key, vector in zip(keys, vectors, strict=True)]
        self._execute("replace into vectors values (?, ?, ?)", rows)

    def _execute(self, statement: str, parameters: Iterable[Sequence[bytes]]) -> list[tuple]:
        """Run a statement with each of the parameters, and return all its rows. After one failure, give up."""
        if not self.is_usable:
            return []
        try:
            with closing(sqlite3.connect(cache_folder("vectors") / self.name, timeout=10)) as database, database:
                database.executescript(_SETUP_SQL)
                return [row for each in parameters for row in database.execute(statement, each)]
        except (OSError, RuntimeError, sqlite3.Error) as error:
            note(f"vectors are not cached ({error}). Delete the cache, or set XDG_CACHE_HOME to another folder.")
            self.is_usable = False
            return []
