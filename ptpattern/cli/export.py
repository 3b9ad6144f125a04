"""`ptpattern export`: write a saved classifier as ONNX."""

from pathlib import Path

from ptpattern.cli.job import Job
from ptpattern.errors import InputError
from ptpattern.export.onnx import export_onnx, is_exported


def run(job: Job) -> None:
    model, output = job.saved_model(), job.output()
    if Path(output or "").suffix.lower() != ".onnx":
        raise InputError(f"output={output} does not end in .onnx. Give a name such as model.onnx.")
    assert output is not None
    is_named = any(override.lstrip("+").startswith("output=") for override in job.overrides)
    if not is_named and Path(output).exists() and not is_exported(output):
        raise InputError(f"{output} exists, and ptpattern did not write it. Pass another output, or name it as output.")
    export_onnx(model, output)
    job.tell()
    print(f"Wrote {output}. Its input x takes rows of {len(model.schema_.columns)} numbers, named in its metadata.")
