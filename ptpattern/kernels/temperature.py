"""Turning mere scores into probabilities with one number, which keeps their arg-max."""

import torch
from torch import Tensor


def fit_sharpness(scores: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    """Return the positive s (one over the temperature) for which softmax(s * scores) has least log loss.

    Each class counts one imagined row, so that s stays finite when every row is right.
    """
    scores = scores.double() - scores.double().mean(1, keepdim=True)
    total = weight.sum()
    target = weight @ scores.gather(1, y[:, None])[:, 0] * total / (total + scores.shape[1])
    spread = (weight @ scores.square().mean(1) / total).sqrt().clamp(min=1e-150)
    # The loss is convex in s, so its slope has one root: bisect on log s.
    low, high = spread.new_tensor(-6.0), spread.new_tensor(14.0)
    for _ in range(20):
        middle = (low + high) / 2
        too_sharp = weight @ ((scores * middle.exp() / spread).softmax(1) * scores).sum(1) >= target
        low, high = torch.where(too_sharp, low, middle), torch.where(too_sharp, middle, high)
    return (high.exp() / spread).clamp(max=1e30)
