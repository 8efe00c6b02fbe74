"""The imports and set-up lines that tutorials and books begin with."""

import cntk as C
import numpy as np
import pytest


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("cntk", "C np os sys DATATYPE MinibatchData INFINITELY_REPEAT set_global_option"),
        ("cntk.layers", "C models blocks default_override_or ConvolutionTranspose3D unpooling"),
        ("cntk.layers.blocks", "LSTM Stabilizer ForwardDeclaration identity Parameter"),
        ("cntk.layers.layers", "Dense Label identity"),
        ("cntk.layers.models.attention", "AttentionModel"),
        ("cntk.ops.functions", "cntk Function"),
        ("cntk.io", "np StreamDef"),
        ("cntk.learners", "np sgd"),
        ("cntk.logging", "os time set_trace_level"),
        ("cntk.internal", "sanitize_input typemap"),
        ("cntk.internal.utils", "get_data_type"),
        ("cntk._cntk_py", "set_fixed_random_seed InferredDimension DataType_Float"),
        ("cntk.utils", "get_train_loss Record one_hot cntk_device ProgressPrinter Tensor"),
    ],
)
def test_star_imports(module, names):
    found = {}
    exec(f"from {module} import *", found)
    assert set(names.split()) <= set(found)


def test_modules_are_attributes():
    assert C.layers.models.AttentionModel is C.layers.AttentionModel
    assert C.layers.blocks.LSTM is C.layers.LSTM
    assert C.StreamDef is C.io.StreamDef


def test_the_first_cell_of_a_tutorial(monkeypatch):
    import cntk.tests.test_utils

    monkeypatch.setenv("TEST_DEVICE", "cpu")
    cntk.tests.test_utils.set_device_from_pytest_env()
    assert C.use_default_device() == C.cpu()
    drawn = []
    for _ in range(2):
        C.cntk_py.set_fixed_random_seed(1)
        drawn.append(C.parameter(3, init=C.glorot_uniform()).value.tolist())
    assert drawn[0] == drawn[1]
    assert C.cntk_py.is_random_seed_fixed()


def test_an_excluded_device_cannot_be_chosen():
    assert C.DeviceDescriptor.use_default_device() == C.DeviceDescriptor.cpu_device()
    C.set_excluded_devices([C.gpu(0)])
    try:
        assert not C.try_set_default_device(C.gpu(0))
        assert C.DeviceDescriptor.try_set_default_device(C.cpu())
    finally:
        C.set_excluded_devices([])


def test_the_betas_read_the_loss_with_functions():
    from cntk.utils import get_train_eval_criterion, get_train_loss

    x, w = C.input_variable(1), C.parameter(1, init=2)
    trainer = C.Trainer(w * x, (w * x, x + 0), C.sgd([w], 0.1))
    trainer.train_minibatch({x: [[1], [3]]})
    assert (get_train_loss(trainer), get_train_eval_criterion(trainer)) == (4, 2)


def test_helpers_for_a_script_s_own_ops():
    from cntk import internal

    x = C.input_variable(2, np.float64, name="x")
    dtype = internal.get_data_type(x, [1, 2], C.placeholder())
    assert internal.sanitize_input([1, 2], dtype).dtype == np.float64
    assert internal.sanitize_dtype_cntk("double") == C.cntk_py.DataType_Double
    assert internal.sanitize_var_map([x], {"x": np.ones((3, 2))})[x].shape == (3, 2)
    assert internal.get_python_function_arguments(lambda a, b, c=1: 0) == (["a", "b"], {})
    with pytest.raises(ValueError, match="not a data type"):
        internal.sanitize_precision(str)
