"""torch's fused AdamW, without the bookkeeping that takes longer than a small network's update."""

from functools import cached_property

import torch
from torch import Tensor


class AdamW(torch.optim.AdamW):
    def quick_step(self) -> None:
        """As `step`, with no hooks. Once that has made the state, this calls torch's kernel, which takes one dtype."""
        every = [parameter for group in self.param_groups for parameter in group["params"]]
        if len(self.state) < len(every) or any(p.grad is None or p.dtype != torch.float32 for p in every):
            self.step()
            return
        with torch.no_grad():
            torch._foreach_add_([step for *_, steps in self._states for step in steps], 1)
            for group, (means, squares, steps) in zip(self.param_groups, self._states, strict=True):
                options = {name: group[name] for name in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
                options["beta1"], options["beta2"] = group["betas"]
                gradients = [parameter.grad for parameter in group["params"]]
                torch._fused_adamw_(group["params"], gradients, means, squares, [], steps, **options)

    @cached_property
    def _states(self) -> list[list[list[Tensor]]]:
        names = "exp_avg", "exp_avg_sq", "step"
        return [[[self.state[p][name] for p in group["params"]] for name in names] for group in self.param_groups]
