"""torch's fused AdamW, without the bookkeeping that takes longer than a small network's update."""

from typing import Any

import torch


class AdamW(torch.optim.AdamW):
    """Once the first step has made the state, it calls torch's kernel directly. That takes tensors of one dtype."""

    def step(self, closure: Any = None) -> Any:
        every = [parameter for group in self.param_groups for parameter in group["params"]]
        is_plain = len(self.state) == len(every) and all(p.grad is not None and p.dtype == torch.float32 for p in every)
        if closure or not is_plain:
            return super().step(closure)
        for group in self.param_groups:
            own, states = group["params"], [self.state[parameter] for parameter in group["params"]]
            means, squares, steps = ([state[name] for state in states] for name in ("exp_avg", "exp_avg_sq", "step"))
            options = {name: group[name] for name in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
            options["beta1"], options["beta2"] = group["betas"]
            with torch.no_grad():
                torch._foreach_add_(steps, 1)
                torch._fused_adamw_(own, [parameter.grad for parameter in own], means, squares, [], steps, **options)
        return None
