"""The user's `augment`, which takes a batch of rows, or the rows and their labels."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from ptpattern.errors import InputError, described

_TRIALS = 100  # calls that test an `augment`, since it may choose among transforms at random

Augment = Callable[[Any, Tensor], Any]  # from (x, y) to (x, y)


def with_labels(augment: Callable[..., Any], x: Any, y: Tensor) -> Augment:
    """Return `augment` as a function from (x, y) to (x, y).

    It is given the labels only if trial calls with (x, y) return two things. Its signature would not tell, as all of
    torchvision's transforms take any number of arguments.
    """
    try:
        results = (augment(x, y) for _ in range(_TRIALS))
        if all(isinstance(result, tuple | list) and len(result) == 2 for result in results):
            # The lambda keeps an `nn.Module` from becoming a submodule of the task that stores it.
            return lambda x, y: augment(x, y)
        outcome = "it does not return two things"
    except Exception as error:
        outcome = described(error)
    try:
        augment(x)
    except Exception as error:
        found = f"With x: {described(error)[:200]}. With x and y: {outcome[:200]}"
        raise InputError(f"network: augment must take and return x, or x and y. {found}.") from error
    return lambda x, y: (augment(x), y)
