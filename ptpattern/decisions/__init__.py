"""From posteriors to decisions, after any model."""

from ptpattern.decisions.decision import Decision
