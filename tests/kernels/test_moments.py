from functools import reduce
from operator import add

import numpy as np
import pytest
import torch

from ptpattern.kernels.moments import Marginals, Moments
from ptpattern.kernels.quantiles import quantiles


@pytest.mark.parametrize("seed", range(5))
def test_blocks_in_any_order_add_up_to_the_textbook_moments(seed, form):
    generator = np.random.default_rng(seed)
    x, y, weight = generator.normal(size=(90, 3)) + 1e7, np.sort(generator.integers(0, 3, 90)), generator.random(90)
    blocks = [np.split(np.arange(90), [1, 30, 31, 70])[n] for n in generator.permutation(5)]
    parts = [[torch.tensor(values[block]) for values in (x, weight, y)] for block in blocks]
    expected = np.stack(
        [weight[y == c].sum() * np.cov(x[y == c].T, aweights=weight[y == c], bias=True) for c in range(3)]
    )

    full = reduce(add, (Moments.of(*part, 3) for part in parts))
    np.testing.assert_allclose(full.scatter, expected, atol=1e-6)
    np.testing.assert_allclose(full.total, weight.sum() * np.cov(x.T, aweights=weight, bias=True), atol=1e-6)
    np.testing.assert_allclose(
        reduce(add, (Moments.of(*part, 3, pooled=True) for part in parts)).within, expected.sum(0), atol=1e-6
    )
    np.testing.assert_allclose(
        reduce(add, (Marginals.of(*part, 3) for part in parts)).scatter, expected.diagonal(0, 1, 2), atol=1e-6
    )


def test_missing_values_are_left_out_and_a_constant_column_has_no_variance_at_all(form):
    x = np.column_stack([[np.nan, 1, 2, 6, np.nan], [np.nan, 0.7, 0.7, 0.7, 0.7], [np.nan] * 5])
    moments = Marginals.of(torch.tensor(x[:1])) + Marginals.of(torch.tensor(x[1:]))

    assert moments.mean.tolist() == [[3, 0.7, 0]]
    assert moments.variance.tolist() == [[pytest.approx(14 / 3), 0, 0]]


def test_weighted_quantiles_are_numpys_of_repeated_rows():
    generator = np.random.default_rng(0)
    x, weight = (
        np.where(generator.random((40, 3)) < 0.2, np.nan, generator.normal(size=(40, 3))),
        generator.integers(1, 4, 40),
    )
    levels = [0, 0.25, 0.5, 0.9, 1]

    np.testing.assert_allclose(
        quantiles(torch.tensor(x), torch.tensor(weight * 1.0), levels), np.nanquantile(x.repeat(weight, 0), levels, 0)
    )
