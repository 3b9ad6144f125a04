"""SciPy's L-BFGS-B, for numbers with lower bounds, whose loss torch works out."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from ptpattern.runtime.process import ONE_AT_A_TIME

_pools = cache(ThreadpoolController)


def minimum(
    loss_and_gradient: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: Any,
    least: Sequence[float | None],
    **options: float,
) -> np.ndarray:
    """SciPy gets one thread, as its others would spin between the steps and take the cores from torch's."""
    from scipy.optimize import minimize

    bounds = [(each, None) for each in least]
    with ONE_AT_A_TIME, _pools().limit(limits=1, user_api="blas"):
        return minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
