"""What `help` and completion show of a model or a classifier. The rest is plumbing, which still works."""

from abc import ABCMeta
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from functools import cache

from sklearn.base import BaseEstimator
from torch import nn

_SHOWN = """
    fit partial_fit finetune fit_transform transform predict predict_proba predict_log_proba predict_set decide score
    explain neighbours with_decision calibrate linear_weights boundary_distances log_odds scorecard log_prob ambiguous
    scores save get_params set_params forward parameters state_dict load_state_dict to train eval
"""
_LIBRARIES = ("ptpattern", "torch", "sklearn", "builtins")


def _public(kind: type, names: Iterable[str]) -> list[str]:
    """Keep the methods of the manual, the options, what is learnt, and whatever the user's own class adds."""
    own = (name for base in kind.__mro__ if base.__module__.split(".")[0] not in _LIBRARIES for name in vars(base))
    declared = [field.name for field in fields(kind)] if is_dataclass(kind) else []
    shown = {*_SHOWN.split(), *own, *declared}
    return sorted(name for name in set(names) if name[0] != "_" and (name in shown or name.endswith("_")))


class _ListsPublicNames(ABCMeta):
    def __dir__(cls) -> list[str]:
        """Return the public names, without torch's. torch documents its own methods, at great length."""
        of_torch = {name for name in vars(nn.Module) if getattr(cls, name, None) is getattr(nn.Module, name)}
        return _public(cls, set(super().__dir__()) - of_torch)


class PublicNames(BaseEstimator, metaclass=_ListsPublicNames):
    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        """Return the names of the options, from a cache.

        scikit-learn would read the signature anew for each clone of a search.
        """
        return super()._get_param_names()

    def __dir__(self) -> list[str]:
        return _public(type(self), super().__dir__())
