import numpy as np
import pytest
import torch
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from ptpattern.kernels.gaussian import expectation, log_peaks, quadratic_scores, whitening
from ptpattern.runtime import devices

SHAPES = pytest.mark.parametrize(("rows", "width"), [(1, 1), (65, 4), (700, 35)])
PRECISIONS = pytest.mark.parametrize(("precision", "error"), [("single", 1e-4), ("double", 1e-11)])


def mixtures(rows, width, precision):
    """Return rows, two mixtures of three components of which one is far off, and the (N, 2, 3) log joint densities."""
    generator = np.random.default_rng(rows)
    x, mean = generator.normal(size=(rows, width)).astype(precision), generator.normal(size=(6, width)) / width
    mean[4] += 40
    factor, log_share = generator.normal(size=(6, width, width)), np.log(generator.dirichlet([1, 1, 1], 2))
    covariance = np.eye(width) + factor @ factor.mT / width
    densities = [multivariate_normal(*each).logpdf(x) for each in zip(mean, covariance, strict=True)]
    joint = np.column_stack(densities).reshape(rows, 2, 3) + log_share
    return *map(torch.tensor, (x, log_share, mean)), whitening(torch.tensor(covariance)), joint


@SHAPES
@PRECISIONS
def test_scores_are_scipys_log_densities(rows, width, precision, error, form):
    x, log_share, mean, whiten, joint = mixtures(rows, width, precision)
    terms = whiten, -(whiten @ mean[:, :, None])[:, :, 0], log_peaks(log_share, whiten)
    scores = quadratic_scores(x, *(term.to(x.dtype) for term in terms))

    np.testing.assert_allclose(scores, joint.reshape(rows, 6), rtol=error)


@SHAPES
@PRECISIONS
@pytest.mark.parametrize("weighted", [False, True])
def test_the_expectation_step_is_the_textbooks(rows, width, precision, error, weighted, form, monkeypatch):
    monkeypatch.setitem(devices._BLOCK, "cpu", 4096)
    x, log_share, mean, whiten, joint = mixtures(rows, width, precision)
    weight = 1 + weighted * np.sin(np.arange(rows))
    belief, residual = softmax(joint, 2).reshape(rows, 6) * weight[:, None], (x[:, None] - mean).numpy()
    expected = (
        weight @ logsumexp(joint, 2),
        belief.sum(0),
        np.einsum("nk,nkd->kd", belief, residual),
        np.einsum("nk,nkd,nke->kde", belief, residual, residual),
    )
    found = expectation(x, torch.tensor(weight) if weighted else None, log_share, mean, whiten)

    for sums, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(sums, wanted, rtol=error, atol=error * rows**0.5)
