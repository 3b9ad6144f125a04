"""`ptpattern export`: write a saved classifier as ONNX."""

from pathlib import Path

from ptpattern.cli.job import Job
from ptpattern.errors import InputError
from ptpattern.export import export_onnx


def run(job: Job) -> None:
    model, output = job.saved_model(), job.config["output"]
    if Path(output or "").suffix.lower() != ".onnx":
        raise InputError(f"output={output} does not end in .onnx. Give a name such as model.onnx.")
    export_onnx(model, output)
    job.tell()
    print(f"Wrote {output}. Its input x takes rows of {len(model.schema_.columns)} numbers, named in its metadata.")
