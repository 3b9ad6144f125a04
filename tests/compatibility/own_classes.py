"""Classes as users write them. `own_models/format1` holds what the first release saved of them, with its scores."""

import torch

import ptpattern as pp
from ptpattern.kernels.moments import Marginals


class NearestMean(pp.Model):
    power: float = 1.0

    tempered = True

    def _fit(self, data):
        moments = data.total(lambda rows: Marginals.of(rows.x, rows.weight, rows.y, len(data.classes)))
        self.means_ = torch.nn.Parameter(moments.mean)
        self.frame_ = [0.5, {"a name that built-in parts no longer use": 2}]

    def scores(self, x):
        return -self.frame_[0] * (x[:, None] - self.means_).abs().pow(self.power).sum(2)


class Bold(pp.Logistic):
    def scores(self, x):
        return 2 * super().scores(x)


class Squash(pp.Feature):
    affine = False

    def _fit(self, data):
        self.first_ = pp.Standardize().learn(data)

    def _map(self, x):
        return self.first_(x).tanh()


class Net(torch.nn.Module):
    def __init__(self, features, classes):
        super().__init__()
        self.hidden, self.last = torch.nn.Linear(features, 6), torch.nn.Linear(6, classes)

    def forward(self, x):
        return self.last(self.hidden(x).tanh())


def estimators():
    return {
        "model": pp.Classifier(NearestMean(power=2.0), drop=[-1], priors="uniform"),
        "subclass": pp.Classifier(pp.OneVsRest(Bold()), costs={"low": {"mid": 4}}, reject_cost=0.4),
        "step": pp.Clusterer("mixture", 2, [Squash()]),
    }
