"""The base classes of models and steps, and how they are saved."""

from ptpattern.modules.base_module import BaseModule
from ptpattern.modules.estimator import Estimator, Preparation, as_floats, as_tensor, fitting
from ptpattern.modules.scaler import Scaler
