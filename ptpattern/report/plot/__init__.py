"""The plots of the report. Each draws on the matplotlib axis `ax`, or on a new one, and returns that axis."""

from ptpattern.report.plot.columns import histogram, weights
from ptpattern.report.plot.curves import curve
from ptpattern.report.plot.detection import gains, precision_recall, roc
from ptpattern.report.plot.maps import clusters, regions
from ptpattern.report.plot.quality import calibration, confusion, rejection
from ptpattern.report.plot.ranking import cluster_scores, leaderboard, orders, tradeoff
from ptpattern.report.plot.reliance import drift, groups, importance
from ptpattern.report.plot.training import learning

__all__ = [name for name, plot in list(globals().items()) if callable(plot)]
