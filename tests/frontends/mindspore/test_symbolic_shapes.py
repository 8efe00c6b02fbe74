"""An axis that is seen to change becomes a symbol, and the script cannot tell."""

import copy
import json
import math
import pickle
from types import FunctionType, SimpleNamespace

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, context, nn, ops
from mindspore import dataset as ds
from support.symbolic_networks import Detector, Transformer

from gradloom import frontends
from gradloom.compiler.errors import GradloomError
from gradloom.frontends.common.compiled.attempt import Attempt

LENGTHS = (3, 5, 8, 4, 12, 7, 9, 6)


@pytest.fixture(params=[context.PYNATIVE_MODE, context.GRAPH_MODE], ids=["pynative", "graph"])
def mode(request):
    context.set_context(mode=request.param)


@pytest.fixture(autouse=True)
def pynative(fresh_context, release_2):
    context.set_context(mode=context.PYNATIVE_MODE)


@pytest.fixture
def traces(monkeypatch):
    """How many times a function has been run on symbolic tensors."""
    made, run = [], Attempt.run
    monkeypatch.setattr(Attempt, "run", lambda *a, **k: made.append(None) or run(*a, **k))
    return lambda: len(made)


def normal(*shape):
    return Tensor(np.random.RandomState(sum(shape)).standard_normal(shape).astype(np.float32))


class Applying(nn.Cell):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def construct(self, *args):
        return self.function(*args)


def assert_same(result, expected):
    assert type(result) is type(expected) or callable(expected) or callable(result)  # As `size` is.
    if isinstance(expected, tuple | list):
        for pair in zip(result, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, Tensor):
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(result.asnumpy(), expected.asnumpy(), rtol=1e-5, atol=1e-5)
    else:
        assert result == expected and repr(result) == repr(expected)


def compare(function, lengths=LENGTHS):
    """A cell's results against those of the function itself, which no trace touches."""
    cell = Applying(function)
    for length in lengths:
        assert_same(cell(normal(2, length)), function(normal(2, length)))
    return cell


def input_types(cell):
    variants = cell._gradloom_traces._variants.recent()
    return sorted(" ".join(str(x.type) for x in variant.graph.inputs) for variant in variants)


def training(network, loss):
    optimizer = nn.SGD(network.trainable_params(), 0.01)
    return nn.TrainOneStepCell(nn.WithLossCell(network, loss), optimizer).set_train()


def test_a_transformer_serves_200_lengths_with_two_variants(mode):
    step = training(Transformer(), nn.CrossEntropyLoss())
    for length in np.random.RandomState(0).permutation(np.linspace(8, 512, 200).astype(int)):
        tokens = np.zeros((2, length), np.int32)
        step._prepare((Tensor(tokens), Tensor(tokens.ravel())), {}, None)
    assert input_types(step)[1:] == ["i32[2,t] i32[2*t]"]


def test_a_detector_serves_50_image_sizes_with_two_variants():
    step = training(Detector(), lambda y, target: (y - target).square().mean())
    for height, width in np.random.RandomState(0).randint(65, 400, (50, 2)):
        step._prepare((ops.zeros((2, 3, int(height), int(width))), Tensor(1.0)), {}, None)
    assert input_types(step)[1:] == ["f32[2,3,h,w] f32[]"]


def test_training_at_changing_sizes_is_as_with_static_graphs():
    network = Transformer()
    step, twin = (training(x, nn.CrossEntropyLoss()) for x in (network, copy.deepcopy(network)))
    for shape in [(2, 5), (3, 9), (1, 4), (4, 17)]:
        tokens = np.random.RandomState(0).randint(16, size=shape).astype(np.int32)
        batch = Tensor(tokens), Tensor(tokens.ravel())
        assert_same(step(*batch), copy.copy(twin)(*batch))  # A copy has no traces.
    assert input_types(step)[1:] == ["i32[b,t] i32[b*t]"]


def test_a_second_pass_over_24_batch_sizes_compiles_nothing(compilations, traces):
    step = training(nn.SequentialCell(nn.Dense(16, 32), nn.ReLU(), nn.Dense(32, 4)), nn.MSELoss())
    for size in [*range(2, 26)] * 2:
        step(ops.ones((size, 16)), ops.ones((size, 4)))
    assert (traces(), compilations()) == (2, 2)


def test_a_short_last_batch_and_an_evaluation_stay_static():
    cell = nn.Dense(3, 2)
    for size in [*[8] * 20, 5, *[16] * 20, 3] * 2:
        cell(normal(size, 3))
    assert input_types(cell) == ["f32[16,3]", "f32[3,3]", "f32[5,3]", "f32[8,3]"]
    cell(normal(6, 3))
    assert "f32[b,3]" in input_types(cell)


def test_a_batch_that_has_changed_often_stays_a_symbol():
    cell = Applying(lambda x: x if x.shape[0] < 9 else -x)
    for size in [*range(2, 9)] * 5 + [*range(9, 15)]:
        cell(normal(size))
    assert input_types(cell) == ["f32[2]", "f32[b]", "f32[b]"]


def test_a_program_is_static_whatever_the_calls_before_it():
    cell = compare(lambda x: x + Tensor(np.arange(x.shape[1], dtype=np.float32)))
    assert not frontends.trace(cell, normal(2, LENGTHS[-1])).graph.sizes


def test_axes_share_a_symbol_until_they_part():
    cell = Applying(lambda x: x.sum(0)[:, None] * x.sum(1))
    for shape in [(2, 2), (3, 3), (4, 4), (5, 2), (2, 6), (1, 1), (0, 3)]:
        assert cell(normal(*shape)).shape == shape[::-1]
    assert input_types(cell) == ["f32[0,t]", "f32[2,2]", "f32[b,b]", "f32[b,t]"]


def chosen(x):
    return x[:, 1:] * 2 if x.sum() > 0 else x[:, :-1] * x.shape[1]


def is_int(number):
    return type(number) is int


KEEP_SYMBOLS = {
    "arithmetic": lambda x: x * ((x.shape[1] * 3 + 1) // 2 - x.shape[1] % 3 + (x.shape[1] >> 1)),
    "division": lambda x: x / x.shape[1] + x * x.shape[1] ** -0.5 + 1.0 / (x.size * 2),
    "rounding": lambda x: x[:, : math.ceil(x.shape[1] / 2)] * math.floor((x.size - 3) / 4 + 1),
    "numpy_integers": lambda x: x.reshape(np.int64(2) * 1, x.shape[1] * np.int64(1)),
    "returned": lambda x: (x.shape, [x.size, x.size(), x.nbytes], x.shape[1] / 4, -x.numel()),
    "isinstance": lambda x: x * isinstance(x.shape[1], int) * isinstance(1 / x.size, float),
    "tensors": lambda x: (Tensor(x.shape), Tensor(x.shape[1]), Tensor([[1 / x.size, 2]])),
    "copies": lambda x: x.reshape(copy.deepcopy(x.shape[::-1])),
    "max": lambda x: x / max(x.shape[1] - 1, 1),
    "windows": lambda x: ops.tile(x, (1, 2)).reshape(x.shape[0], x.shape[1], -1),
    "condition": chosen,
}
NEED_NUMBERS = {
    "range": lambda x: sum(x[:, n] for n in range(x.shape[1])),
    "len": lambda x: x * len(x[0]),
    "text": lambda x: (x, f"{x.shape} {x.size:04d} {1 / x.size:.3f} {x.shape[1]!s}"),
    "hash": lambda x: x * {3: 1.0, 8: 2.0}.get(x.shape[1], 3.0),
    "repeat": lambda x: ops.concat([x] * x.shape[1]),
    "math": lambda x: x / math.sqrt(x.shape[1]) + round(x.size / 7) + x.shape[1].bit_length(),
    "numpy": lambda x: x + Tensor(np.ones(x.shape, np.float32) * np.prod(x.shape).item()),
    "numpy_scalar": lambda x: (x, np.float32(0.1) * x.shape[1], x.shape[1] * np.float32(0.1)),
    "type": lambda x: x * is_int(x.shape[1]),
    "type_after_print": lambda x: print(end="") or x * (type(x.shape[1]) is int),
    "slice": lambda x: (x, slice(1, x.shape[1])),
    "set": lambda x: (x, {x.shape[1]}),
    "table": lambda x: x * (1.0, 2.0, 3.0)[x.shape[1] % 3],
    "read_back": lambda x: x * ops.arange(x.shape[1]).sum().item(),
    "condition": lambda x: x if ops.ones(x.shape).sum() > 11 else -x,
    "pickle": lambda x: x * pickle.loads(pickle.dumps(x.shape))[1],
    "json": lambda x: (x, json.dumps(x.shape)),
    "c_code": lambda x: x * int.bit_length(x.shape[1]),
}


@pytest.mark.parametrize("name", KEEP_SYMBOLS)
def test_uses_of_an_extent_that_keep_it_symbolic(name, mode):
    assert input_types(compare(KEEP_SYMBOLS[name])) == ["f32[2,3]", "f32[2,t]"]


@pytest.mark.parametrize("name", NEED_NUMBERS)
def test_uses_that_need_the_number_stay_right(name, mode):
    compare(NEED_NUMBERS[name], LENGTHS * 2)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x @ Tensor(np.tril(np.ones((x.shape[1],) * 2, np.float32))),
        lambda x: x[:, Tensor(np.arange(x.shape[1] - 1))] / math.sqrt(x.shape[1]),
        lambda x: x.reshape(len(x.T), -1) * len(x.T) + ops.ones((int(x.shape[1]), 2)),
        lambda x: x * 2 if Tensor(np.ones(x.shape[1])).sum() > 0 else x,
    ],
)
def test_a_pin_costs_a_trace_for_each_size_and_no_compilation(function, traces, compilations):
    compare(function, [*range(3, 23)] * 2)
    assert traces() in (20, 21) and compilations() <= 4


def test_a_position_that_is_a_python_number_compiles_no_more(mode, compilations):
    table, cache = normal(40, 4), ms.Parameter(ops.zeros((40, 4)))

    def attend(x, place):
        cache[place : place + 1] = x + table[place]
        return (cache[: place + 1] @ x.T).mean()

    cell, counts, x = Applying(attend), [], normal(1, 4)
    for place in range(30):
        assert_same(cell(x, place), ((x + table[: place + 1]) @ x.T).mean())
        counts.append(compilations())
    assert counts[7] == counts[-1]


def test_an_unrolled_loop_gets_static_graphs():
    cell = compare(lambda x: sum(x[:, n] * n for n in reversed(range(x.shape[1]))), range(3, 12))
    assert not any(x.graph.sizes for x in cell._gradloom_traces._variants.recent())


def test_an_array_that_only_happens_to_follow_an_extent_is_not_stretched():
    cell = Applying(lambda x: x.sum(0) * ops.ones(int(x.shape[1]) + 1).sum())
    for shape in [(4, 3), (5, 4), (6, 5), (7, 6), (8, 7), (3, 7), (2, 6), (9, 3)]:
        assert_same(cell(normal(*shape)), cell.function(normal(*shape)))


def test_a_masked_result_can_be_written_to():
    x = normal(2, 3)
    result = Applying(lambda x: x[x > -9])(x)
    result[0] = 5
    assert result[0] == 5 and x[0, 0] != 5


def test_a_comparison_costs_a_variant_for_each_answer():
    assert len(input_types(compare(lambda x: x * 2 if x.shape[1] > 6 else x))) == 3


def test_an_extent_meets_a_number_that_varies(traces):
    def scaled(x, step):
        return x * (step / x.shape[1]) + (x.size + step), x.shape[1] * step

    cell = Applying(scaled)
    for step, length in enumerate(LENGTHS * 2):
        assert_same(cell(normal(2, length), step), scaled(normal(2, length), step))
    assert traces() <= 3


def test_a_stored_extent_is_each_calls_own_number(mode, traces):
    seen = SimpleNamespace()

    def store(x):
        seen.extents, seen.share = x.shape, 1 / x.size
        return x

    cell = Applying(store)
    for length in LENGTHS:
        cell(normal(2, length))
        assert_same([seen.extents, seen.share], [(2, length), 0.5 / length])
    assert traces() <= 3


def test_code_that_runs_on_every_call_compiles_no_more(compilations, capsys):
    class Record:
        pass

    log, record = [], Record()

    def noisy(x):
        print(x.shape, x.sum().asnumpy() > 1e9)
        log.append({"shape": (x.shape, 1 / x.size)})
        record.length = x.shape[1]
        return x.reshape(x.shape[1], -1) / x.shape[1], x.size

    cell, counts = Applying(noisy), []
    for length in LENGTHS:
        x = normal(2, length)
        assert_same(cell(x), (x.reshape(length, -1) / length, 2 * length))
        assert type(record.length) is int
        counts.append(compilations())
    assert counts[3] == counts[-1]
    assert json.dumps(log) == json.dumps([{"shape": ((2, n), 0.5 / n)} for n in LENGTHS])
    assert capsys.readouterr().out.splitlines() == [f"(2, {n}) False" for n in LENGTHS]


@pytest.mark.parametrize("prints", [False, True])
def test_returned_views_look_at_each_calls_own_part(prints):
    def views(x):
        print(end="") if prints else None
        return (
            x[:, x.shape[1] // 2 :],
            x.reshape(ops.dyn_shape(x)[1], 2),
            x.narrow(1, 1, x.size // 4),
        )

    cell = Applying(views)
    for length in LENGTHS:
        x, y = normal(2, length), normal(2, length)
        results, expected = cell(x), views(y)
        for whole, parts in ((x, results), (y, expected)):
            parts[0][0] = 5.0
            parts[1][-1] = 6.0
            whole[1, 1] = 7.0
        assert_same([x, results], [y, expected])


def test_a_write_to_an_argument(traces):
    def clear(x):
        x[:, -1] = 0
        x[0][: x.shape[1] // 2] += 1

    cell = Applying(clear)
    for length in LENGTHS:
        x, y = normal(2, length), normal(2, length)
        cell(x), clear(y)
        assert_same(x, y)
    assert traces() == 2


def test_an_error_names_numbers_and_leaves_symbols_in_use():
    cell = Applying(lambda x, y: x + y)
    cell(normal(2), normal(2))
    with pytest.raises(GradloomError, match=r"add\(f32\[3\], f32\[4\]\)"):
        cell(normal(3), normal(4))
    cell(normal(5), normal(5))
    assert "f32[b] f32[b]" in input_types(cell)


def test_a_guard_keeps_an_error_for_the_sizes_that_have_it():
    cell = compare(lambda x: x[:, 2] / (1 / (x.shape[1] - 10)))
    with pytest.raises(IndexError, match="index 2 is out of range"):
        cell(normal(2, 2))
    with pytest.raises(ZeroDivisionError):
        cell(normal(2, 10))


def test_a_captured_tensor_whose_shape_changes(traces):
    cell = Applying(lambda x: x * cell.mask + cell.memory.mean(0) / cell.memory.shape[0])
    for length in LENGTHS * 2:
        cell.mask, cell.memory = normal(length), normal(20 - length, 1)
        assert_same(cell(normal(2, length)), cell.function(normal(2, length)))
    assert traces() <= 3


def test_a_closure_that_is_made_for_every_step(compilations):
    weight, counts = ms.Parameter(normal(2)), []
    for length in LENGTHS:
        x, y = normal(length, 2), normal(length)
        (gradient,) = ms.grad(lambda x: (x @ weight * y).mean(), None, [weight])(x)  # noqa: B023
        assert_same(gradient, (x * y[:, None]).mean(0))
        counts.append(compilations())
    assert counts[2] == counts[-1]


@pytest.mark.parametrize("on_host", [False, True])
def test_a_bprop(on_host, compilations):
    class Scaled(nn.Cell):
        def construct(self, x):
            return x * 2

        def bprop(self, x, y, grad):
            return (Tensor(grad.asnumpy()) if on_host else grad) / x.shape[1]

    gradient = ms.grad(Scaled())
    for length in LENGTHS:
        assert_same(gradient(normal(2, length)), ops.ones((2, length)) / length)
    assert compilations() <= 3


def test_a_loop_on_a_tensor(mode, traces):
    def halved(x):
        while x.abs().max() > 1 / x.shape[1]:
            x = x / 2
        return x

    compare(halved)
    assert traces() == 3


@pytest.mark.parametrize("sinks", [False, True])
def test_model_train(sinks, device):
    context.set_context(mode=context.GRAPH_MODE)
    batches = [(normal(2, n, 3).asnumpy(), normal(2, n, 1).asnumpy()) for n in (*LENGTHS, 6, 6)]
    network = nn.Dense(3, 1)
    twin = copy.deepcopy(network)
    model = ms.Model(network, nn.MSELoss(), nn.SGD(network.trainable_params(), 0.01))
    model.train(1, ds.GeneratorDataset(batches, ["x", "y"], shuffle=False), dataset_sink_mode=sinks)
    variants = model.train_network._gradloom_traces._variants.recent()
    assert [list(variant._executables) for variant in variants] == [[sinks]] * 2
    for x, y in batches:
        error = (x @ twin.weight.asnumpy().T + twin.bias.asnumpy() - y).reshape(-1, 1)
        twin.weight.set_data(twin.weight - Tensor(0.02 * (error * x.reshape(-1, 3)).mean(0)))
        twin.bias.set_data(twin.bias - float(0.02 * error.mean()))
    assert_same(network.weight.value(), twin.weight.value())


def suppressed(x):
    """Indices that Python chooses, as non-maximum suppression does."""
    scores = x[0].asnumpy()
    keep = [n for n in np.argsort(-scores).tolist() if scores[n] > -0.3]
    return x[1][keep] * x[0][np.array(keep)] + ops.gather(x[0], Tensor(keep), 0) / len(keep)


def stored(x):
    y = x * 2
    y[x > 0] = x[x > 0].square()
    return y


COUNTED = {
    "mask": lambda x: x[x > 0].mean() * x[:, x[0] > -1].sum(0),
    "masked_select": lambda x: ops.masked_select(x, x < 0.5) * 2,
    "nonzero": lambda x: (ops.nonzero(x > 0) + 1, x[ops.nonzero(x > 0, as_tuple=True)]),
    "unique": lambda x: [y + 1 for y in ops.unique((x[0] * 4).astype(ms.int32))],
    "slice": lambda x: x[:, : (x[0] > 0).sum()] + ops.ones(int((x[0] > 0).sum())),
    "len": lambda x: (y := x.T[x[0] > 0]).reshape(len(y), -1) + ops.arange(len(y))[:, None],
    "sequence_mask": lambda x: ops.sequence_mask((x > 0).sum(1)).astype(ms.float32),
    "index_lists": suppressed,
    "store": stored,
}


@pytest.mark.parametrize("name", COUNTED)
def test_a_shape_that_depends_on_data_compiles_no_more(name, compilations):
    cell, counts = Applying(COUNTED[name]), []
    for seed, length in enumerate([40, 40, 40, 40, 33, 50, 47, *range(30, 42)]):
        x = Tensor(np.random.RandomState(seed).standard_normal((2, length)).astype(np.float32))
        assert_same(cell(x), COUNTED[name](x))
        counts.append(compilations())
    assert counts[6] == counts[-1], counts


def test_the_gradient_of_masked_elements(device, compilations):
    gradient = ms.grad(lambda x: x[x > 0].square().mean())
    for length in LENGTHS:
        x = normal(4, length)
        assert_same(gradient(x), ops.relu(x) * 2 / (x > 0).sum())
    assert compilations() <= 6


def test_explain_recompiles_names_the_line(monkeypatch, capsys):
    monkeypatch.setenv("GRADLOOM_EXPLAIN_RECOMPILES", "1")
    pinning, comparing = NEED_NUMBERS["len"], lambda x: x if x.shape[1] < 6 else -x
    compare(pinning, (3, 5, 8)), compare(comparing, (3, 5, 8))
    _, pinned, _, compared = capsys.readouterr().err.splitlines()
    assert f"py:{pinning.__code__.co_firstlineno}: this line needs the number in t == 5" in pinned
    assert f"py:{comparing.__code__.co_firstlineno}: this line relies on t <= 5" in compared
    assert compared.endswith("the shapes are [2,t] and now t = 8")


@pytest.mark.parametrize(("name", "cause"), [("len", "needs the number"), ("type", "type()")])
def test_what_keeps_recompiling_says_so_once(name, cause, capsys):
    compare(NEED_NUMBERS[name], range(2, 16))
    (line,) = capsys.readouterr().err.splitlines()
    number = (
        is_int.__code__.co_firstlineno + 1
        if name == "type"
        else NEED_NUMBERS[name].__code__.co_firstlineno
    )
    assert f"py:{number}: " in line and cause in line


def test_a_pin_in_code_that_runs_on_every_call_says_so_too(capsys):
    compare(lambda x: print(end="") or x / math.sqrt(x.shape[1]), range(2, 16))
    assert "compiled again" not in capsys.readouterr().err
    compare(lambda x: print(end="") or sum(x.T), range(2, 16))
    (line,) = (x for x in capsys.readouterr().err.splitlines() if "compiled again" in x)
    assert "needs the number in t ==" in line


def total(x):
    return x.sum(0)


def free(*shape):
    return Tensor(shape=shape, dtype=ms.float32)


def test_set_inputs_gives_a_symbol_at_once(mode, traces):
    cell = Applying(lambda x, y: x.sum(1) + y)
    cell.set_inputs(free(None, ms.Symbol(min=2)), free(None))
    assert [x.shape for x in copy.deepcopy(cell).get_inputs()] == [(-1, -1), (-1,)]
    for rows, length in enumerate(LENGTHS, 2):
        assert cell(normal(rows, length), normal(rows)).shape == (rows,)
    assert (input_types(cell), traces()) == (["f32[b,t] f32[b]"], 1)


def test_compile_with_free_axes(compilations):
    cell = nn.Dense(3, 2)
    cell.set_inputs(x=free(ms.Symbol(max=20, divisor=8), 3))
    cell.compile()
    assert cell._gradloom_traces._variants.recent()[0].graph.sizes == {"b": 16}
    assert cell(normal(5, 3)).shape == (5, 2) and compilations() == 1


@pytest.mark.parametrize(
    "compiled",
    [
        lambda f: ms.jit(f, input_signature=free(2, None)),
        lambda f: ms.jit(input_signature=(Tensor(dtype=ms.float32),))(f),
        lambda f: ms.enable_dynamic(x=free(2, None))(ms.jit(f)),
    ],
)
def test_an_input_signature(compiled, traces):
    # New code, or it would count as a closure that is made for every step.
    function = compiled(FunctionType(total.__code__.replace(co_name=str(id(compiled))), {}))
    assert [function(normal(2, n)).shape for n in LENGTHS] == [(n,) for n in LENGTHS]
    assert traces() == 1


def test_the_input_signature_of_data_sink(traces):
    data = ds.GeneratorDataset([(np.ones(n, np.float32),) for n in LENGTHS], ["x"], shuffle=False)
    step = ms.data_sink(lambda x: x.sum(), data, input_signature=free(None))
    assert [step().item() for _ in LENGTHS] == list(LENGTHS) and traces() == 1


def test_a_tensor_with_a_free_axis_has_no_elements():
    assert repr(free(None, 3)) == "Tensor(shape=[-1, 3], dtype=Float32, value=\n)"
    for use in (Tensor.asnumpy, nn.ReLU()):
        with pytest.raises(RuntimeError, match="only describes an input"):
            use(free(None, 3))
    with pytest.raises(ValueError, match="needs a dtype"):
        Tensor(shape=[None, 3])


def test_a_reshape_that_copied_for_one_call_is_a_view_for_the_next():
    cell = Applying(lambda x: x.reshape(-1).__setitem__(0, 9.0))
    reversed_rows, plain = ops.zeros((2, 3))[::-1], ops.zeros((2, 3))
    cell(reversed_rows), cell(plain)
    assert (reversed_rows[0, 0].item(), plain[0, 0].item()) == (0, 9)
