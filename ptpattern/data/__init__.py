"""Rows in blocks, their columns, and how they are split."""

from ptpattern.data.columns import (
    Columns,
    by_value,
    find_column,
    find_name,
    name_of_missing,
    normalized_name,
    positional_classes,
)
from ptpattern.data.dataset import Dataset
from ptpattern.data.out_of_fold import OutOfFold
from ptpattern.data.population import Population
from ptpattern.data.rows import Rows, checked_weights, group_codes, warn_of_another_order, warn_of_weightless_classes
from ptpattern.data.sums import group_sums, group_weights
