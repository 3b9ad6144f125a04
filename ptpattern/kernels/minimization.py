"""SciPy's L-BFGS-B with lower bounds, for a loss that torch computes."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from ptpattern.runtime.process import ONE_AT_A_TIME

_thread_pools = cache(ThreadpoolController)


def minimum(
    loss_and_gradient: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: Any,
    lower_bounds: Sequence[float | None],
    **options: float,
) -> np.ndarray:
    """Return the point that minimises a loss. A lower bound of None leaves its coordinate free.

    SciPy's BLAS gets one thread, since idle ones would spin between the steps and take the cores from torch.
    """
    from scipy.optimize import minimize

    bounds = [(each, None) for each in lower_bounds]
    with ONE_AT_A_TIME, _thread_pools().limit(limits=1, user_api="blas"):
        return minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
