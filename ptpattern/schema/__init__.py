"""What cells mean: each column's role, the classes, and the encoding of both as numbers."""

from ptpattern.schema.array_schema import ArraySchema
from ptpattern.schema.labels import Labels
from ptpattern.schema.read_options import ReadOptions
from ptpattern.schema.schema import Schema
from ptpattern.schema.unseen_values import summed_over_blocks
