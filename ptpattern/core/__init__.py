"""What every other part builds on: components, rows in blocks, options, devices and files."""

from ptpattern.core.columns import Columns, by_value, find_column, find_name, normalized_name, positional_classes
from ptpattern.core.component import Component, Preparation, as_floats, as_tensor, fitting
from ptpattern.core.dataset import Dataset
from ptpattern.core.devices import CPU, block_rows, choose_device, for_many_passes, has_room, require_memory
from ptpattern.core.files import accessing, replacing
from ptpattern.core.options import Count, Fraction, NonNegative, Number, OpenShare, Positive, Share, Whole, check_option
from ptpattern.core.part import Part
from ptpattern.core.progress import progress_bar
from ptpattern.core.rows import Rows, checked_weights, group_codes, periods, warn_of_weightless_classes
from ptpattern.core.run import Run
from ptpattern.core.scaler import Scaler
from ptpattern.core.sums import group_sums, group_weights
