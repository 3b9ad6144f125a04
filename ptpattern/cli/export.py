"""`ptpattern export`: write a saved classifier as ONNX."""

from pathlib import Path

from ptpattern.cli.job import Job
from ptpattern.errors import InputError, listing
from ptpattern.export.onnx import export_onnx, is_exported, require_onnx


def run(job: Job) -> None:
    model = job.saved_model()
    output = job.output()
    inputs = job.config["inputs"]
    if Path(output or "").suffix.lower() != ".onnx":
        raise InputError(f"output={output} does not end in .onnx. Give a name such as model.onnx.")
    assert output is not None
    require_onnx()
    if not job.gives("output") and Path(output).exists() and not is_exported(output):
        raise InputError(f"{output} exists, and ptpattern did not write it. Pass another output, or name it as output.")
    export_onnx(model, output, inputs)
    job.tell()
    names = model.schema_.columns.names
    if inputs == "columns":
        print(f"Wrote {output}. It takes {listing(names)}, and its output label is the class.")
    else:
        print(f"Wrote {output}. Its input x takes rows of {len(names)} numbers, named in its metadata.")
