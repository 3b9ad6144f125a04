"""Turning raw scores into probabilities, with a temperature and an offset for each class.

The "sharpness" is the inverse temperature: the factor on the scores before the softmax.
"""

import numpy as np
import torch
from torch import Tensor

from ptpattern.data import group_weights
from ptpattern.kernels.minimization import minimum


def fit_sharpness(scores: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    """Return the positive s (one over the temperature) for which softmax(s * scores) has least log loss.

    Each class gets a pseudo-count of one row, so that s stays finite when every row is right.
    """
    scores = scores.double() - scores.double().mean(1, keepdim=True)
    total = weight.sum()
    target = weight @ scores.gather(1, y[:, None])[:, 0] * total / (total + scores.shape[1])
    spread = (weight @ scores.square().mean(1) / total).sqrt().clamp(min=1e-150)
    # The loss is convex in s, so its slope has one root: bisect on log s.
    low = spread.new_tensor(-6.0)
    high = spread.new_tensor(14.0)
    for _ in range(20):
        middle = (low + high) / 2
        too_sharp = weight @ ((scores * middle.exp() / spread).softmax(1) * scores).sum(1) >= target
        low = torch.where(too_sharp, low, middle)
        high = torch.where(too_sharp, middle, high)
    return (high.exp() / spread).clamp(max=1e30)


def share_error(log_posterior: Tensor, y: Tensor, weight: Tensor) -> float:
    """Return the largest difference between a class's mean probability and its actual share of the rows.

    It is in units of a tolerance: a tenth of that share, or two standard errors if that is more.
    """
    actual = group_weights(y, weight, log_posterior.shape[1])
    tolerance = torch.maximum(actual / 10, 2 * (actual * weight.mean()).sqrt())
    errors = (weight @ log_posterior.double().exp() - actual).abs() / tolerance
    return float(errors[actual > 0].max())


def fit_offsets(
    scores: Tensor, y: Tensor, weight: Tensor, sharpness: Tensor, prior: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return the s > 0 and the (C,) b for which softmax(s * scores + b) has least log loss, starting from `sharpness`.

    Each class's mean probability is then its share of the rows. Pseudo-counts keep s finite, as in `fit_sharpness`.
    Held-out rows may lack a class. If the (C,) `prior` is given, such a class gets its offset from that.
    """
    scores = scores.double() - scores.double().mean(1, keepdim=True)
    total = weight.sum()
    n_classes = scores.shape[1]
    weight = weight / total
    pseudo_share = n_classes / (total + n_classes)
    shares = group_weights(y, weight, n_classes).clamp(min=1e-12)
    spread = (weight @ scores.square().mean(1)).sqrt().clamp(min=1e-150)
    scores = scores / spread
    target = torch.lerp(weight @ scores.gather(1, y[:, None])[:, 0], weight @ scores @ shares, pseudo_share)
    offset_scale = shares.clamp(min=1e-6).rsqrt()  # gives the loss a similar curvature along every offset

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        s = float(point[0])
        b = offset_scale * offset_scale.new_tensor(point[1:])
        logits = s * scores + b
        p = logits.softmax(1)
        loss = weight @ logits.logsumexp(1) - s * target - shares @ b
        gradient = torch.cat([(weight @ (p * scores).sum(1) - target)[None], offset_scale * (weight @ p - shares)])
        return float(loss), gradient.cpu().numpy()

    start = [min(float(sharpness * spread), 10), *[0] * n_classes]
    lower_bounds = [1e-3, *[None] * n_classes]
    best = minimum(loss_and_gradient, start, lower_bounds, maxiter=200, ftol=1e-14, gtol=1e-8)
    offset = offset_scale * offset_scale.new_tensor(best[1:])
    if prior is not None:
        is_absent = shares <= 1e-12
        offset = torch.where(is_absent, prior.log() + (offset - shares.log())[~is_absent].mean(), offset)
    return (best[0] / spread).clamp(max=1e30), offset - offset.max()
