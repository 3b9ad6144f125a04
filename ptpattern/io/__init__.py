"""Reading and writing tables."""

from ptpattern.io.loading import load_table, read_table, stream_table
from ptpattern.io.table import Table, bundled, infer_schema
from ptpattern.io.writing import write_table
