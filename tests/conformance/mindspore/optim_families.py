"""The rarer optimizers of `nn`, and those of `experimental.optim` with their schedulers."""
# reference: mindspore-2.10
# options: --mindspore 2

from mindspore import Parameter, Tensor, nn
from mindspore.experimental import optim
from mindspore.experimental.optim import lr_scheduler

from probe import data, record


def weights():
    return [Parameter(Tensor(data(0, 3, 4)), name="w"), Parameter(Tensor(data(1, 4)), name="b")]


def train(name, optimizer):
    for step in range(7):
        optimizer((Tensor(data(10 + step, 3, 4)), Tensor(data(20 + step, 4))))
    for parameter in optimizer.get_parameters():
        if parameter.name in ("w", "b") or parameter.name.startswith("ax"):
            record(f"{name} {parameter.name}", parameter)


def groups():
    first, second = weights()
    return [{"params": [first], "lr": 0.05}, {"params": [second]}]


DECAY = {"weight_decay": 0.1}
train("Rprop", nn.Rprop(weights(), 0.1, step_sizes=(0.03, 0.13), **DECAY))
train("ASGD", nn.ASGD(weights(), 0.1, lambd=0.3, t0=2.0, **DECAY))
train("ProximalAdagrad", nn.ProximalAdagrad(weights(), 0.2, 0.1, 0.3, 0.4, **DECAY))
train("AdaFactor", nn.AdaFactor(weights(), **DECAY))
train(
    "AdaFactor rate",
    nn.AdaFactor(weights(), 0.1, beta1=None, scale_parameter=False, relative_step=False),
)
train("AdaFactor scaled", nn.AdaFactor(weights(), 0.1, relative_step=False, clip_threshold=0.5))
for name, options in [
    ("SGD", {"momentum": 0.8, "dampening": 0.2}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "maximize": True}),
    ("Adam", {"eps": 0.1, "betas": (0.8, 0.9)}),
    ("AdamW", {"eps": 0.1, "betas": (0.8, 0.6), "amsgrad": True}),
    ("Adamax", {"eps": 0.1}),
    ("NAdam", {"eps": 0.1, "momentum_decay": 0.5}),
    ("RAdam", {"eps": 0.1, "betas": (0.8, 0.9)}),
    ("Adadelta", {"eps": 0.1}),
    ("Adagrad", {"lr_decay": 0.3, "initial_accumulator_value": 0.2}),
    ("RMSprop", {"eps": 0.1, "momentum": 0.5, "centered": True}),
    ("RMSprop", {"alpha": 0.8}),
    ("ASGD", {"lambd": 0.3, "t0": 2.0}),
]:
    train(
        f"grouped {name} {sorted(options)}", getattr(optim, name)(groups(), 0.1, **options, **DECAY)
    )
train("grouped Rprop", optim.Rprop(groups(), 0.1, step_sizes=(0.03, 0.13)))


def rates(name, make, *arguments):
    scheduler = make(optim.SGD(groups(), 0.1))
    found = [[float(x) for x in scheduler.get_last_lr()]]
    for step in range(9):
        scheduler.step(*[values[step] for values in arguments])
        found.append([float(x) for x in scheduler.get_last_lr()])
    record(name, found)


S = lr_scheduler
SCHEDULERS = {
    "step": lambda x: S.StepLR(x, 2, 0.5),
    "multi": lambda x: S.MultiStepLR(x, [2, 5], 0.5),
    "exponential": lambda x: S.ExponentialLR(x, 0.8),
    "constant": lambda x: S.ConstantLR(x, 0.25, 3),
    "linear": lambda x: S.LinearLR(x, 0.25, 0.75, 4),
    "polynomial": lambda x: S.PolynomialLR(x, 6, 2.0),
    "cosine": lambda x: S.CosineAnnealingLR(x, 3, 0.01),
    "restarts": lambda x: S.CosineAnnealingWarmRestarts(x, 2, 2, 0.01),
    "lambda": lambda x: S.LambdaLR(x, [lambda n: 1 / (n + 1), lambda n: 0.9**n]),
    "multiplicative": lambda x: S.MultiplicativeLR(x, lambda n: 0.9),
    "cyclic": lambda x: S.CyclicLR(x, 0.01, [0.1, 0.2], 2, 3, "triangular2"),
    "cyclic range": lambda x: S.CyclicLR(x, 0.01, 0.1, 2, mode="exp_range", gamma=0.9),
    "sequential": lambda x: S.SequentialLR(x, [S.LinearLR(x, 0.5, 1.0, 3), S.StepLR(x, 2)], [3]),
}
for name, make in SCHEDULERS.items():
    rates(name, make)
for name in ("step", "linear", "cosine"):
    rates(f"{name} at", SCHEDULERS[name], [4, 1, 7, 0, 2, 6, 3, 3, 8])
rates(
    "plateau",
    lambda x: S.ReduceLROnPlateau(x, "max", 0.5, 1, cooldown=1, min_lr=0.02),
    [1, 2, 2, 1, 1, 1, 1, 3, 1],
)
