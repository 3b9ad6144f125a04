"""The base classes of models and steps, and how they are saved."""

from ptpattern.modules.component import Component, Preparation, as_floats, as_tensor, fitting
from ptpattern.modules.part import Part
from ptpattern.modules.scaler import Scaler
