"""Modules that pickles made by earlier releases name, and where their classes are now."""

import importlib
from importlib.machinery import ModuleSpec
from types import ModuleType

_ROOT = "gradloom.frontends."
_HOMES = {
    "cntk._communicator": "cntk._running.exchanges",
    "cntk._nodes": "cntk._graph.nodes",
    "cntk._user_calls": "cntk._running.user_calls",
    "cntk.train.strategies": "cntk.train.step_strategies",
    "common.arrays.packed_weights": "common.arrays.networks.packed_weights",
    "common.arrays.randomness": "common.arrays.basics.randomness",
    "common.arrays.recurrence": "common.arrays.networks.recurrence",
    "common.deferred": "common.tracing.deferred",
    "common.quantizing": "common.training.quantizing",
    "common.randomness": "common.arrays.basics.randomness",
    "mindspore.dataset.engine.pipeline": "mindspore.dataset.engine.dataset_base",
    "mindspore.dataset.transforms.base": "mindspore.dataset.transforms.transform_base",
    "mindspore.nn.layer.quant.settings": "mindspore.nn.layer.quant.quant_config",
    **{
        f"mindspore.ops.operations.{family}_ops": "mindspore.ops.operations"
        for family in ("array", "math", "nn", "sequence")
    },
    **{
        f"mindspore.ops.function.{family}_func": "mindspore.ops"
        for family in "activation array clip ctc loss math nn random reduce rnn state".split()  # noqa: SIM905
    },
}
_RENAMED = {"Node": "FunctionNode"}


class FormerPaths:
    """An import finder and loader."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        is_former = name.startswith(_ROOT) and name.removeprefix(_ROOT) in _HOMES
        return ModuleSpec(name, self) if is_former else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        home = importlib.import_module(_ROOT + _HOMES[module.__name__.removeprefix(_ROOT)])
        vars(module)["__getattr__"] = lambda name: getattr(home, _RENAMED.get(name) or name)
