"""Buffers, state dicts, and converting a cell."""

import copy
import pickle

import mindspore as ms
import pytest
from mindspore import Parameter, Tensor, nn

pytestmark = pytest.mark.usefixtures("release_2")


class Counter(nn.Cell):
    def __init__(self):
        super().__init__()
        self.scale = Parameter(Tensor([2.0]))
        self.register_buffer("total", Tensor([0.0]))
        self.register_buffer("calls", Tensor(0), persistent=False)
        self.register_buffer("absent", None)

    def construct(self, x):
        self.total = self.total + x * self.scale
        self.calls += 1
        return self.total


class Pair(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first = self.second = Counter()
        self.register_buffer("fixed", Parameter(Tensor([1.0])))


def test_buffers_are_listed_apart_from_parameters():
    net = Pair()
    assert [name for name, _ in net.named_buffers()] == ["fixed", "first.total", "first.calls"]
    assert len(list(net.named_buffers(remove_duplicate=False))) == 5
    assert [x.tolist() for x in net.buffers(recurse=False)] == [[1]]
    assert net.get_buffer("second.total") is net.get_sub_cell("first").total
    assert [name for name, _ in net.parameters_and_names()] == ["first.scale"]
    paths = [f"{cell}.{name}" for cell in ("first", "second") for name in ("scale", "total")]
    assert list(net.state_dict()) == ["fixed", *paths]
    del net.fixed
    assert list(net.state_dict(prefix="a.")) == [f"a.{path}" for path in paths]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda net: net.register_buffer("a.b", None), KeyError),
        (lambda net: net.register_buffer("first", None), KeyError),
        (lambda net: net.register_buffer("a", [1]), TypeError),
        (lambda net: setattr(net, "fixed", 1), TypeError),
        (lambda net: net.get_buffer("first.scale"), AttributeError),
        (lambda net: net.get_sub_cell("first.total"), AttributeError),
        (lambda net: net.to(ms.int32), TypeError),
        (lambda net: net.to("meta"), NotImplementedError),
        (lambda net: net.register_saved_tensors_hooks(print, print), NotImplementedError),
    ],
)
def test_bad_names_and_values(call, error):
    with pytest.raises(error, match=r"test_cell_state\.py"):
        call(Pair())


def test_a_compiled_call_sees_and_changes_buffers(compilations):
    net, x = Counter(), Tensor([1.0])
    assert [float(net(x)) for _ in range(6)] == [2, 4, 6, 8, 10, 12]
    net.load_state_dict({"scale": Tensor([1], ms.float16), "total": Tensor([100.0])})
    assert float(net(x)) == 101
    net.register_buffer("total", Tensor([7.0]))
    assert (float(net(x)), int(net.calls), net.scale.dtype) == (8, 8, ms.float32)
    assert compilations() <= 3


def test_loading_copies_the_values():
    source, target = Counter(), Counter()
    assert target.load_state_dict(source.state_dict()) == ([], [])
    source.total += 1
    source.scale.set_data(5)
    assert (float(target.total), float(target.scale)) == (0, 2)


def test_keys_that_do_not_match():
    net, state = Counter(), {"scale": Tensor([3.0]), "other.x": Tensor(1), "absent": Tensor(1)}
    assert net.load_state_dict(state, strict=False) == (["total"], ["other.x", "absent"])
    with pytest.raises(RuntimeError, match=r'Missing.*"total"\n.*Unexpected.*"other.x"'):
        net.load_state_dict(state)
    with pytest.raises(RuntimeError, match=r"size mismatch, \(2,\) instead of \(1,\), for total"):
        net.load_state_dict({"total": Tensor([1.0, 2.0])}, strict=False)


def test_hooks_and_extra_state():
    class Versioned(Counter):
        version = 1

        def get_extra_state(self):
            return self.version

        def set_extra_state(self, state):
            self.version = state

    def renamed(old, new):
        return lambda cell, state, prefix, *_: state.update({prefix + new: state.pop(prefix + old)})

    net, seen = nn.SequentialCell(Versioned()), []
    net[0].register_state_dict_pre_hook(lambda cell, prefix, keep_vars: seen.append(prefix))
    net[0].register_state_dict_post_hook(renamed("scale", "gain"))
    state = net.state_dict()
    assert (list(state), seen) == (["0.total", "0._extra_state", "0.gain"], ["0."])
    net[0].register_load_state_dict_pre_hook(renamed("gain", "scale"))
    net.register_load_state_dict_post_hook(lambda cell, keys: keys.unexpected_keys.clear())
    net.load_state_dict(state | {"0._extra_state": 2, "0.gain": Tensor([9.0]), "junk": 0})
    assert (net[0].version, float(net[0].scale)) == (2, 9)


def test_conversion_changes_only_floats():
    net = Counter()
    net(Tensor([1.0]))
    assert net.to("CPU", ms.float16) is net
    assert [x.dtype for x in (net.scale, *net.buffers())] == [ms.float16, ms.float16, ms.int64]
    assert net(Tensor([1], ms.float16)).dtype == ms.float16


def test_copies_have_their_own_tables_and_older_pickles_gain_one():
    net, older = Counter(), nn.ReLU()
    copy.copy(net).register_buffer("more", Tensor(1))
    assert len(list(net.buffers())) == 2
    del vars(older)["_buffers"]
    assert pickle.loads(pickle.dumps(older)).state_dict() == {}


def test_none_may_be_inserted_for_a_parameter_or_a_child():
    cell = nn.Dense(1, 1)
    cell.insert_param_to_cell("bias", None)
    cell.insert_child_to_cell("norm", None)
    assert (cell.bias, cell.norm, list(cell.state_dict())) == (None, None, ["weight"])


def test_a_cell_prints_as_in_release_2():
    assert repr(nn.SequentialCell(nn.SequentialCell(nn.ReLU()))).splitlines() == [
        *("SequentialCell(", "  (0): SequentialCell(", "    (0): ReLU()", "  )", ")")
    ]


def test_batch_norm_forgets_its_statistics_on_request():
    norm = ms.mint.nn.BatchNorm1d(1, affine=False).set_train()
    norm(Tensor([[1.0], [5.0]]))
    norm.reset_parameters()
    assert [x.item() for x in norm.get_parameters()] == [0, 1, 0]
