import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import ptpattern as pp
from ptpattern.kernels import dispatch
from ptpattern.kernels.gaussian import quadratic_scores
from ptpattern.kernels.moments import Marginals


@pytest.fixture
def compiled_calls(monkeypatch):
    """Collect the names of the kernels that run in their compiled form."""
    calls, find = [], dispatch._compiled_form
    monkeypatch.delenv("PTPATTERN_KERNELS", raising=False)
    monkeypatch.setattr(dispatch, "_compiled_form", lambda kernel: calls.append(kernel.__name__) or find(kernel))
    return calls


@pytest.mark.parametrize(
    ("forced", "rows", "compiled"),
    [(None, 100, False), (None, 100_000, True), ("torch", 100_000, False), ("compiled", 100, True)],
)
def test_size_chooses_the_form_unless_one_is_forced(forced, rows, compiled, compiled_calls, monkeypatch):
    if forced:
        monkeypatch.setenv("PTPATTERN_KERNELS", forced)
    Marginals.of(torch.ones(rows, 4))

    assert compiled_calls == ["marginals"] * compiled


def test_an_unknown_form_is_refused(monkeypatch):
    monkeypatch.setenv("PTPATTERN_KERNELS", "numba")
    with pytest.raises(pp.InputError, match="auto, torch and compiled"):
        Marginals.of(torch.ones(3, 2))


def test_without_numba_large_jobs_run_and_only_forcing_it_is_refused(compiled_calls, monkeypatch):
    monkeypatch.setattr(dispatch, "_has_numba", lambda: False)

    assert Marginals.of(torch.ones(100_000, 4)).mean.tolist() == [[1, 1, 1, 1]]
    assert not compiled_calls
    monkeypatch.setenv("PTPATTERN_KERNELS", "compiled")
    with pytest.raises(pp.InputError, match="pip install numba"):
        Marginals.of(torch.ones(3, 2))


@pytest.mark.parametrize("jacobian", [torch.autograd.functional.jacobian, lambda f, x: torch.func.jacfwd(f)(x)])
def test_derivatives_pass_through_a_kernel_that_is_forced_to_compile(jacobian, monkeypatch):
    monkeypatch.setenv("PTPATTERN_KERNELS", "compiled")
    x = torch.tensor([[1.0, -2.0]])

    def standard_normal(x):
        return quadratic_scores(x, torch.eye(2)[None], torch.zeros(1, 2), torch.zeros(1))[0, 0]

    torch.testing.assert_close(jacobian(standard_normal, x), -x)


def test_an_exported_program_holds_the_tensor_form(blobs, monkeypatch):
    monkeypatch.setenv("PTPATTERN_KERNELS", "compiled")
    model, x = pp.QDA().fit(*blobs), torch.tensor(blobs[0])
    with torch.no_grad():
        program = torch.export.export(model, (x[:60],)).module()

        np.testing.assert_allclose(program(x[60:]), model(x[60:]), atol=1e-9)


@pytest.mark.slow
def test_a_small_job_never_imports_numba(eggs, tmp_path):
    program = f"""
import sys
import ptpattern as pp
X, y = pp.read_table({str(eggs)!r}, target="grade")
for model in pp.KNN(), pp.QDA(), pp.Logistic(), pp.MODELS["gmm"](), pp.MODELS["kmeans"]():
    pp.plot.regions(pp.select_order(pp.Classifier(model), X, y, folds=2).best, X, y)
pp.Clusterer().fit(X)
sys.exit("numba" in sys.modules)
"""
    unforced = {**os.environ, "PTPATTERN_KERNELS": "auto"}
    done = subprocess.run([sys.executable, "-c", program], env=unforced, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
