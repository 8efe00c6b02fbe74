"""Whatever a release of MindSpore has can be imported, and says what it is if it is not here."""

import importlib

import mindspore as ms
import pytest

from gradloom.compiler.errors import UnsupportedError
from gradloom.frontends.mindspore._core import stand_ins


@pytest.mark.parametrize("major", "12")
def test_every_name_of_every_module_can_be_imported(major, monkeypatch):
    monkeypatch.setenv("GRADLOOM_MINDSPORE", major)
    lacking = []
    for path, row in stand_ins._table().items():
        if major in row[""]:
            module = importlib.import_module(stand_ins._public(path))
            groups = (x for key, x in row.items() if major in key[:2] and " module " not in key)
            lacking += [f"{path}.{x}" for x in " ".join(groups).split() if not hasattr(module, x)]
    assert not lacking, " ".join(lacking)


def test_an_inner_path_gives_the_public_name(release_2):
    from mindspore.common.jit_config import JitConfig
    from mindspore.ops.auto_generate import CumSum
    from mindspore.train.serialization import context

    assert (JitConfig, CumSum, context) == (ms.JitConfig, ms.ops.CumSum, ms.context)


def test_a_stand_in_can_be_subclassed_and_names_itself_when_it_is_used(release_2):
    from mindspore.rewrite import NodeType, SymbolTree

    class Mine(SymbolTree):
        def __init__(self):
            super().__init__()

    assert not isinstance(ms.nn.ReLU(), SymbolTree)
    for use in (Mine, SymbolTree, lambda: SymbolTree.create(None), NodeType):
        with pytest.raises(
            UnsupportedError, match=r"test_stand_ins.py:\d+.*mindspore.*(SymbolTree|NodeType)"
        ):
            use()


def test_what_the_release_lacks_is_missing_here_too(release_2):
    assert not hasattr(ms.ops, "no_such_function")
    assert not hasattr(ms.nn, "Conv2d_Thor")
    with pytest.raises(ImportError):
        importlib.import_module("mindspore.no_such_module")


def test_boost_settings_do_nothing_at_level_0_and_are_refused_if_they_change_the_network():
    def model(level):
        net, settings = ms.nn.Dense(2, 2), {"grad_freeze": {"total_steps": 4}}
        optimizer = ms.nn.SGD(net.trainable_params())
        return ms.Model(net, None, optimizer, boost_level=level, boost_config_dict=settings)

    assert isinstance(model("O0").train_network.optimizer, ms.nn.SGD)
    with pytest.raises(UnsupportedError, match="'O1' with less_bn or grad_freeze on"):
        model("O1")


def test_a_module_that_hides_a_function_of_its_name_acts_as_that(release_2):
    import mindspore.common.mutable
    from mindspore.graph.lazy_inline import lazy_inline

    assert (mindspore.common.mutable([1]), lazy_inline) == ([1], ms.lazy_inline)
