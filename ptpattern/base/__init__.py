"""The base classes of models and steps, and how they are saved."""

from ptpattern.base.base_module import BaseModule
from ptpattern.base.estimator import Estimator, Preparation, as_floats, as_tensor, fitting
from ptpattern.base.scaler import Scaler
