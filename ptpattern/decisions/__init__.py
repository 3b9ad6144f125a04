"""From posteriors to decisions, after any model."""

from ptpattern.decisions.decision import Decision
from ptpattern.decisions.held_out import HeldOutRows
