"""torch's fused AdamW, without the bookkeeping that takes longer than a small network's update."""

import torch


class AdamW(torch.optim.AdamW):
    def quick_step(self) -> None:
        """Take a step without hooks, by calling torch's fused kernel directly.

        The ordinary `step` is used until it has made the optimiser's state, and unless all parameters are float32 and
        have a gradient.
        """
        parameters = [parameter for group in self.param_groups for parameter in group["params"]]
        if len(self.state) < len(parameters) or any(p.grad is None or p.dtype != torch.float32 for p in parameters):
            self.step()
            return
        with torch.no_grad():
            torch._foreach_add_([state["step"] for state in self.state.values()], 1)
            for group in self.param_groups:
                states = [self.state[parameter] for parameter in group["params"]]
                first_moments, second_moments, steps = (
                    [each[name] for each in states] for name in ("exp_avg", "exp_avg_sq", "step")
                )
                options = {name: group[name] for name in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
                options["beta1"], options["beta2"] = group["betas"]
                gradients = [parameter.grad for parameter in group["params"]]
                amsgrad_maxima: list[torch.Tensor] = []
                torch._fused_adamw_(
                    group["params"], gradients, first_moments, second_moments, amsgrad_maxima, steps, **options
                )
