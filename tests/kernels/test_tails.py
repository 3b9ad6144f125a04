import numpy as np
import pytest

from ptpattern.kernels.tails import Breaks, may_break


@pytest.mark.parametrize("rows", [12, 80, 500])
def test_the_screen_passes_every_column_that_has_a_break(rows):
    random = np.random.default_rng(0)
    shape = rows, 300
    normal = random.normal(size=shape)
    coded = np.where(random.random(shape) < 0.08, random.uniform(2, 9, 300), normal)
    sparse = (random.random(shape) < 0.2) * random.lognormal(0, 2, shape)
    tails = [random.standard_cauchy(shape), random.lognormal(0, 3, shape), random.poisson(2, shape)]
    ordered = np.sort(np.hstack([normal, coded, sparse, *tails]), axis=0)

    has_break = Breaks.of(ordered).either.any(0)

    assert has_break.any()
    assert may_break(ordered)[has_break].all()
