"""Jobs of a sweep that SLURM has killed, cancelled or timed out, perhaps before they began."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

from hydra.core.utils import JobReturn, JobStatus

from ptpattern.cli.overrides import value_of

_QUEUE_SECONDS = 15  # the wait between two looks at SLURM's queue, which also lets a shared file system catch up


@contextmanager
def outliving_lost_jobs(draft: Path) -> Iterator[None]:
    """Within this, a lost job is recorded as one more failure in the sweep's draft folder.

    Hydra's submitit launcher would raise at the first lost job, while the later ones are still running. One of its
    methods both submits the jobs and reads their results, with no hook between, so a subclass would have to copy all of
    it. So submitit's `Job.results` is patched instead.
    """
    if not find_spec("submitit"):
        yield
        return
    from submitit import Job, SlurmJob
    from submitit.core.utils import UncompletedJobError

    def results(job: Any) -> list[Any]:
        try:
            is_gone = isinstance(job, SlurmJob) and _leaves_the_queue_unfinished(job)
            return [_record_as_lost(job, draft)] if is_gone else original_results(job)
        except UncompletedJobError:
            return [_record_as_lost(job, draft)]

    original_results = Job.results
    with patch.object(Job, "results", results):
        yield


def _leaves_the_queue_unfinished(job: Any) -> bool:
    """Wait for a job, and say whether it has left SLURM's queue without a result.

    submitit asks only SLURM's accounting, and on a cluster without any it would wait for ever.
    """
    is_queued = True
    while True:
        for _ in range(_QUEUE_SECONDS):
            if job.done():
                return False
            time.sleep(1)
        if not is_queued:
            return True
        if job.state == "UNKNOWN":
            queue = subprocess.run(["squeue", "--me", "--array", "--format=%i"], capture_output=True, text=True)
            is_queued = queue.returncode != 0 or job.job_id in queue.stdout.split()


def _record_as_lost(job: Any, draft: Path) -> JobReturn:
    """Write a lost job's error to its record, and return a result with the worst score for Hydra."""
    from ptpattern.cli.job_record import FILE_NAME, JobRecord
    from ptpattern.cli.sweep import worst_score

    overrides, _, number, *_ = job.submission().args
    folder = draft / str(number)
    if (folder / FILE_NAME).exists():
        record = JobRecord.read(folder)
    else:
        record = JobRecord(value_of("model", overrides) or "model", overrides)
    if record.error is not None:  # otherwise it had written all its results
        last_error_line = (job.stderr() or "").strip().rpartition("\n")[2][:300]
        cause = f"job {job.job_id} was killed, cancelled or timed out. {last_error_line}".strip()
        replace(record, error=cause).write(folder)
    score = worst_score(value_of("validation.metric", overrides))
    return JobReturn(overrides=overrides, status=JobStatus.COMPLETED, _return_value=score)
