"""What a script's own optimizer finds on its base class, and who advances `global_step`."""
# reference: mindspore-2.10
# options: --mindspore 2

from mindspore import Parameter, Tensor, nn, ops

from probe import data, record


class Plain(nn.Optimizer):
    """It counts its steps in `get_lr`, as libraries do that serve several releases."""

    def get_lr(self):
        rate = self.learning_rate(self.global_step).reshape(())
        if self._is_dynamic_lr_or_weight_decay():
            self.assignadd(self.global_step, self.global_step_increase_tensor)
        return rate

    def construct(self, grads):
        rate = self.get_lr()
        for weight, grad, is_mine in zip(
            self.parameters, self.decay_weight(grads), self.optim_filter
        ):
            if is_mine:
                ops.assign_sub(weight, rate * grad)
        return rate


weight = Parameter(Tensor(data(0, 3)), name="weight")
optimizer = Plain([0.1, 0.2, 0.3], [weight], weight_decay=0.5)
record("rates", [float(optimizer((Tensor(data(step, 3)),))) for step in range(3)])
record("weight", weight)
record("global_step", optimizer.global_step)
flags = (
    "use_parallel",
    "dynamic_lr",
    "dynamic_weight_decay",
    "exec_weight_decay",
    "need_scale",
    "is_group",
)
record("flags", [bool(getattr(optimizer, name)) for name in flags])
record("cache_enable", bool(weight.cache_enable))
record("decay_is_a_tensor", isinstance(optimizer.weight_decay, Tensor))
record("rate_of_a_step", optimizer.learning_rate(optimizer.global_step - 1))
