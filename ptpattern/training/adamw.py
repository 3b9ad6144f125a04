"""torch's fused AdamW, without the bookkeeping that takes longer than a small network's update."""

import torch


class AdamW(torch.optim.AdamW):
    def quick_step(self) -> None:
        """Take a step with no hooks.

        Once `step` has made the state, this calls torch's kernel, which takes one dtype.
        """
        every = [parameter for group in self.param_groups for parameter in group["params"]]
        if len(self.state) < len(every) or any(p.grad is None or p.dtype != torch.float32 for p in every):
            self.step()
            return
        with torch.no_grad():
            torch._foreach_add_([state["step"] for state in self.state.values()], 1)
            for group in self.param_groups:
                states = [self.state[parameter] for parameter in group["params"]]
                means, squares, steps = ([each[name] for each in states] for name in ("exp_avg", "exp_avg_sq", "step"))
                options = {name: group[name] for name in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
                options["beta1"], options["beta2"] = group["betas"]
                gradients = [parameter.grad for parameter in group["params"]]
                torch._fused_adamw_(group["params"], gradients, means, squares, [], steps, **options)
