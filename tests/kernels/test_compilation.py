import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import ptpattern as pp
from ptpattern.kernels.compiled import threads

NOTE = "compiling kernels"
MEAN = """
import sys, torch
from ptpattern.kernels.moments import Marginals
print(Marginals.of(torch.arange(5, dtype=getattr(torch, sys.argv[1]))[:, None]).mean.item())
"""


def start(*arguments, **variables):
    environment = {**os.environ, "PTPATTERN_KERNELS": "compiled", **variables}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *arguments], env=environment, text=True, **streams)


@pytest.mark.slow
def test_jobs_that_start_together_compile_each_kernel_once_and_later_jobs_not_at_all(tmp_path):
    def notes(*dtypes):
        jobs = [start("-c", MEAN, dtype, NUMBA_CACHE_DIR=str(tmp_path)) for dtype in dtypes]
        outputs, errors = zip(*(job.communicate() for job in jobs), strict=True)
        assert set(outputs) == {"2.0\n"}, errors
        return sorted(error.count(NOTE) for error in errors)

    assert notes("float32", "float64", "float32") == [0, 1, 1]
    assert notes("float32", "float64") == [0, 0]
    assert not list(Path(pp.__file__).parent.rglob("*.nbi"))  # so the package may be read-only


@pytest.mark.slow
def test_with_nowhere_to_keep_them_kernels_still_run_and_the_remedy_is_named(tmp_path):
    (tmp_path / "file").touch()
    output, error = start("-c", MEAN, "float64", NUMBA_CACHE_DIR=str(tmp_path / "file")).communicate()

    assert output == "2.0\n"
    assert "NUMBA_CACHE_DIR" in error


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() == "DEFAULT", reason="these are x86 processors")
@pytest.mark.parametrize("processor", ["haswell", "generic"])  # AVX2, and the portable code of NEON's width
@pytest.mark.slow
def test_narrower_registers_give_the_same_answers(processor):
    tests = [
        "test_neighbours.py::test_any_number_of_neighbours_can_be_asked_for",
        "test_assignment.py::test_outliers_go_to_the_nearest_of_centres_that_are_outliers_too",
        "test_softmax.py::test_loss_gradient_and_curvature_are_autograds",
        "test_gaussian.py::test_the_expectation_step_is_the_textbooks",
    ]
    paths = [str(Path(__file__).parent / test) for test in tests]
    job = start("-m", "pytest", "-q", "-k", "not torch and not single", *paths, NUMBA_CPU_NAME=processor)
    output, _ = job.communicate()

    assert job.returncode == 0, output


@pytest.mark.slow
def test_no_loop_reads_or_writes_outside_its_arrays():
    script = str(Path(__file__).with_name("every_shape.py"))
    job = start(script, "float32", NUMBA_BOUNDSCHECK="1", OMP_NUM_THREADS="1")  # other threads could not raise
    _, error = job.communicate()

    assert job.returncode == 0, error


@pytest.mark.parametrize("model", [pp.KNN(), pp.QDA(), pp.Logistic(), pp.MODELS["kmeans"]()], ids=repr)
def test_no_answer_depends_on_the_threads_or_on_openmp(model, monkeypatch):
    monkeypatch.setenv("PTPATTERN_KERNELS", "compiled")
    monkeypatch.setattr(threads, "_LEAST_WORK", 1)
    generator = np.random.default_rng(0)
    y = generator.integers(0, 3, 3000)
    x = torch.tensor(generator.normal(size=(3000, 7)) + y[:, None])

    def answers(count):
        monkeypatch.setattr(torch, "get_num_threads", lambda: count)
        with torch.no_grad():
            return model.fit(x, y)(x)

    alone = answers(1)
    assert torch.equal(answers(3), alone)
    monkeypatch.setattr(threads, "_OPENMP", 0)
    assert torch.equal(answers(3), alone)


@pytest.mark.parametrize("count", [1, 3])
def test_a_loop_has_as_many_threads_as_torch(count, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: count)

    assert threads.Spans(10**6, 1000).threads == count


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["damaged", "no locks", "no compiler"])
def test_no_answer_needs_the_cache(fault, tmp_path):
    variables, program = {"NUMBA_CACHE_DIR": str(tmp_path)}, MEAN
    if fault == "damaged":
        start("-c", MEAN, "float64", **variables).communicate()
        assert [file.write_bytes(b"\x80 half a file") for file in tmp_path.rglob("*.nb?")]
    elif fault == "no locks":
        program = f"import fcntl\ndef refuse(*_): raise OSError(37, 'No locks available')\nfcntl.flock = refuse{MEAN}"
    else:
        variables |= {"NUMBA_DISABLE_JIT": "1", "PTPATTERN_KERNELS": "auto"}
        program = MEAN.replace("[:, None])", "[:, None].repeat(2**16, 1))")

    output, error = start("-c", program, "float64", **variables).communicate()

    assert output and float(output) == pytest.approx(2), error
