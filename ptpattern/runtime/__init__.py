"""Where and how work runs: devices, memory, processes, progress and files."""

from ptpattern.runtime import process
from ptpattern.runtime.devices import CPU, block_rows, choose_device, for_many_passes, has_room, require_memory
from ptpattern.runtime.files import accessing, replacing
from ptpattern.runtime.progress import progress_bar
from ptpattern.runtime.run import Run
from ptpattern.runtime.streams import Stream
