"""From a user's file or array to encoded rows and class indexes, and back to a file."""

from ptpattern.data.labels import Labels
from ptpattern.data.loading import load_table, read_table, stream_table
from ptpattern.data.reading import Reading
from ptpattern.data.schema import Schema
from ptpattern.data.surprises import summed_surprises
from ptpattern.data.table import BUNDLED, Table, bundled
from ptpattern.data.writing import write_table

__all__ = [
    "BUNDLED",
    "Labels",
    "Reading",
    "Schema",
    "Table",
    "bundled",
    "load_table",
    "read_table",
    "stream_table",
    "summed_surprises",
    "write_table",
]
