"""In PyNative mode a call means what its Python says, whether or not a trace is reused."""

import collections
import copy
import dataclasses
import enum
import gc
import importlib
import itertools
import math
import os
import sys
import time
import weakref
from argparse import Namespace

import mindspore as ms
import numpy as np
import pytest
from mindspore import Parameter, Tensor, nn, ops

from gradloom.frontends.common.compiled.attempt import Attempt

pytestmark = pytest.mark.usefixtures("release_2")
ONE = Tensor(np.ones(1, np.float32))
LEVEL = 1


@pytest.fixture
def traces(monkeypatch):
    """The attempts at tracing that have been made."""
    made, run = [], Attempt.run
    monkeypatch.setattr(Attempt, "run", lambda *args, **kw: made.append(1) or run(*args, **kw))
    return made


class Apply(nn.Cell):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def construct(self, *args):
        return self.function(*args)


class Base:
    def by_super(self):
        return self.value


class Holder(Base):
    shared = 1

    def __init__(self):
        self.value = 1

    def by_super(self):
        return super().by_super()

    by_property = property(lambda self: self.value)
    by_class = classmethod(lambda cls: cls.shared)
    by_static = staticmethod(lambda: LEVEL)

    def __call__(self):
        return self.value

    def __getitem__(self, key):
        return self.value


@dataclasses.dataclass(slots=True)
class Slotted:
    value: int = 1


class Same(nn.Cell):
    def construct(self, x):
        return x


class Doubled(nn.Cell):
    def construct(self, x):
        return x * 2


class Slim:
    value = 1


class Other:
    value = 2


class Rate(float):
    pass


def matched(item):
    match item:
        case Slotted(found):
            return found


def fresh_state():
    s = Namespace(holder=Holder(), slotted=Slotted(), names={1}, recent=collections.deque([1]))
    s.large, s.array, s.options = np.ones(5000), np.ones(1, np.float32), {"value": 1}
    s.lent, s.tensor = Tensor.from_numpy(s.array), Tensor([1.0])
    s.by_default = lambda options=s.options: options["value"]
    s.mapping, s.weight = collections.UserDict(value=1), Parameter(ONE)
    s.rate, s.kinds = Rate(1), enum.Enum("Kinds", {"FIRST": [1]})
    s.rate.factor, s.recast, s.layer = 1, Slim(), Same()
    s.defaulted, s.reloaded = lambda value=1: value, lambda: 1
    return s


def change_all(s, monkeypatch):
    s.holder.value = s.holder.extra = s.slotted.value = s.options["value"] = s.mapping["value"] = 2
    s.large[:] = s.array[:] = s.tensor.asnumpy()[:] = 2
    s.weight.requires_grad = False
    s.names.add(2)
    s.recent.append(2)
    s.rate.factor = s.kinds.FIRST.value[0] = 2
    s.recast.__class__, s.layer.__class__ = Other, Doubled
    s.defaulted.__defaults__, s.reloaded.__code__ = (2,), (lambda: 2).__code__
    monkeypatch.setattr(ops, "relu6", lambda x: x * 2)
    monkeypatch.setattr(Holder, "shared", 2)
    monkeypatch.setitem(globals(), "LEVEL", 2)


READS = {
    "call": lambda s: s.holder(),
    "property": lambda s: s.holder.by_property,
    "classmethod": lambda s: Holder.by_class(),
    "staticmethod": lambda s: Holder.by_static(),
    "super": lambda s: s.holder.by_super(),
    "getitem": lambda s: s.holder["any"],
    "computed name": lambda s: getattr(s.holder, "".join(["val", "ue"])),
    "joined name": lambda s: getattr(s.holder, "val" + "ue"[: len(s.array) + 1]),
    "chosen name": lambda s: getattr(s.holder, "value" if len(s.array) else "shared"),
    "renamed getattr": lambda s, find=getattr: find(s.holder, "value"),
    "missing": lambda s: getattr(s.holder, "extra", 1),
    "slots": lambda s: s.slotted.value,
    "set": lambda s: len(s.names),
    "deque": lambda s: s.recent[-1],
    "user dict": lambda s: s.mapping["value"],
    "default argument": lambda s: s.by_default(),
    "large array": lambda s: Tensor(s.large).mean(),
    "from_numpy": lambda s: s.lent,
    "asnumpy": lambda s: s.tensor,
    "copy": lambda s: copy.copy(s.holder).value,
    "number's attribute": lambda s: s.rate.factor,
    "enum": lambda s: s.kinds.FIRST.value[0],
    "class": lambda s: s.recast.value,
    "cell's class": lambda s: s.layer(ONE),
    "defaults": lambda s: s.defaulted(),
    "code": lambda s: s.reloaded(),
    "patched op": lambda s: ops.relu6(ONE),
    "template": lambda s: int("{0.value}".format(s.holder)),  # noqa: UP030, UP032
    "match": lambda s: matched(s.slotted),
    "requires_grad": lambda s: 2 - s.weight.requires_grad,
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_trace_is_reused_until_what_it_read_changes(read, traces, monkeypatch, capsys):
    state = fresh_state()
    cell = Apply(lambda x: x * read(state))
    assert [float(cell(ONE)) for _ in range(3)] == [1, 1, 1]
    assert len(traces) == 1
    change_all(state, monkeypatch)
    assert (float(cell(ONE)), capsys.readouterr().err) == (2, "")


@pytest.mark.parametrize("make", [lambda: ONE * 1, lambda: [ONE], lambda: {"x": ONE}])
@pytest.mark.parametrize("reads_first", [False, True])
def test_storing_what_is_there_already_is_still_a_store(make, reads_first):
    def keep(item):
        if not reads_first or holder.value:
            holder.value = (item,)

    holder, first, second, cell = Holder(), make(), make(), Apply(keep)
    holder.value = (first,)
    for item in (first, first, second, first):
        cell(item)
        assert holder.value[0] is item


def test_getattr_does_not_make_a_trainers_other_attributes_count(traces):
    class Stages(nn.Cell):
        def construct(self, x):
            return getattr(self, f"stage{len(x)}")(x)

    class Trainer:
        def forward(self, x):
            return self.network(x) * getattr(self, "scale", len(x) + 1)

    trainer = Trainer()
    trainer.network, trainer.losses = Stages(), []
    trainer.network.stage1, step = Same(), ms.jit(trainer.forward)
    for _ in range(3):
        trainer.losses.append(float(step(ONE)))
    assert (trainer.losses, len(traces)) == ([2, 2, 2], 1)
    trainer.scale = 3
    assert float(step(ONE)) == 3
    trainer.network.stage1 = Doubled()
    assert float(step(ONE)) == 6


def test_one_line_may_look_into_a_cell_and_then_into_another_object():
    def find(owner, name):
        return getattr(owner, name)

    layer, holder = Same(), Holder()
    layer.value = 1
    cell = Apply(lambda x: x * find(layer, "value") * find(holder, "value"))
    assert [float(cell(ONE)) for holder.value in (1, 1, 2, 3)] == [1, 1, 2, 3]


def doublings(x):
    count = 0
    while x < 4:
        x, count = x * 2, count + 1
    return count


def flagged(x):
    found = False
    if x > 1:
        found = True
    return found is True


def early(x):
    if x > 1:
        return 1
    return 0.5


@pytest.mark.parametrize(
    "function",
    [doublings, flagged, early, lambda x: str((x.half() if x > 1 else x).dtype)],
    ids=["loop", "flag", "return", "type"],
)
def test_a_tensor_condition_keeps_pythons_types(function):
    cell, inputs = Apply(function), [ONE * n for n in (1, 2, 3, 1)]
    assert [repr(cell(x)) for x in inputs] == [repr(function(x)) for x in inputs]


def test_pythons_truth_values_in_a_tensor_condition_need_no_trace(traces, capsys):
    def forward(x, wanted):
        return x * 2 if x > 1 and wanted else -x

    cell = Apply(forward)
    assert [float(cell(ONE * n, True)) for n in (1, 2, 3, 0)] == [-1, 4, 6, 0]
    assert (len(traces), capsys.readouterr().err) == (2, "")


def test_what_the_collector_runs_is_no_part_of_a_trace(traces):
    times, thresholds = [], gc.get_threshold()
    gc.callbacks.append(clock := lambda phase, info: times.append(time.perf_counter()))
    gc.set_threshold(1)
    try:
        cell = Apply(lambda x: [x * n for n in range(3)])
        cell(ONE), cell(ONE)
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(clock)
    assert times and len(traces) == 1


def test_a_collection_runs_none_of_our_python_since_that_would_swallow_an_interrupt():
    Apply(lambda x: x * 2)(ONE)
    gc.collect()
    files = []
    sys.setprofile(
        lambda frame, event, _: event == "call" and files.append(frame.f_code.co_filename)
    )
    try:
        gc.collect()
    finally:
        sys.setprofile(None)
    assert not [name for name in files if "frontends" in name]


def test_a_record_follows_its_array():
    table = np.ones(1, [("value", "f4")])
    row = table[0]
    cell = Apply(lambda x: x * float(row["value"]))
    cell(ONE), cell(ONE)
    table["value"] = 2
    assert float(cell(ONE)) == 2


def test_attributes_of_tensors_go_in_and_out_of_a_call(traces):
    def label(x):
        y = x * getattr(x, "factor", 1)
        y.origin = "scaled"
        return y

    def given(**attributes):
        vars(x := ONE * 1).update(attributes)
        return x

    reads = Apply(lambda x: x * getattr(x, "factor", 1))
    assert [float(reads(given(other=n))) for n in range(3)] == [1, 1, 1]
    assert len(traces) == 1
    assert [float(reads(given(factor=n))) for n in range(3)] == [0, 1, 2]
    writes = Apply(label)
    assert [writes(ONE).origin for _ in range(3)] == ["scaled"] * 3


def imports_random():
    import random

    return random.random()


TICKETS = itertools.count()
SOURCES = {
    "iterator": lambda: next(TICKETS),
    "new generator": lambda: np.random.default_rng().random(),
    "global generator": lambda: np.random.beta(1, 1),
    "local import": imports_random,
    "clock": lambda: time.perf_counter_ns() % 1000003,
    "system": lambda: int.from_bytes(os.urandom(3)),
    "new layer": lambda: nn.Dense(1, 1).weight[0],
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_what_cannot_be_followed_runs_on_every_call_with_one_notice(source, capsys):
    gradient = ms.grad(lambda x: x * source())
    assert len({float(gradient(ONE)) for _ in range(4)}) == 4
    (notice,) = capsys.readouterr().err.splitlines()
    assert "test_pynative.py:" in notice and "traced again on every call" in notice


def test_retracing_does_not_compile_again(compilations):
    cell = Apply(lambda x: x.tile((5,)) * np.random.rand() + Tensor(np.random.rand(5)))
    assert len({float(cell(ONE)[0]) for _ in range(8)}) == 8
    assert compilations() == 2


def test_a_line_that_does_not_run_does_not_count(traces):
    def quiet(x, verbose=False):
        if verbose:
            print(time.time())
        return x * 2

    cell = Apply(quiet)
    assert [float(cell(ONE)) for _ in range(3)] == [2] * 3 and len(traces) == 1


def test_counters_advance_on_every_call_without_tracing(traces, monkeypatch):
    state = Namespace(step=0)
    monkeypatch.setitem(globals(), "LEVEL", 0)

    def count(x):
        global LEVEL
        LEVEL += 10
        state.step += 1
        return x * (state.step + LEVEL)

    gradient = ms.grad(count)
    assert [float(gradient(ONE)) for _ in range(5)] == [11, 22, 33, 44, 55]
    assert (state.step, LEVEL, len(traces)) == (5, 50, 2)


def test_numbers_that_vary_are_data(traces, compilations, device):
    cell = Apply(lambda x, step: x.tile((7,)) * min(1, step / 8) * cell.beta)
    for step in range(1, 13):
        cell.beta = 1 / step
        assert float(cell(ONE, step)[0]) == pytest.approx(min(1, step / 8) / step)
    assert len(traces) == 3 and compilations() <= 3


@pytest.mark.parametrize(
    "use",
    [
        lambda n: n if isinstance(n, float) else 0,
        lambda n: n if type(n) is float or n < 1 else 0,
        lambda n: n * (type(n) is float or n == 2),
        math.cos,
        lambda n: len(f"{n}"),
        lambda n: {0.5: 1, 1.25: 2}.get(n, 3),
        lambda n: np.exp(n),
        lambda n: sum(range(int(n))),
        lambda n: float(nn.LeakyReLU(n)(-ONE)),
    ],
)
def test_a_number_that_varies_is_still_a_python_number(use):
    cell, numbers = Apply(lambda x, n: x * use(n)), [0.5, 1.25, 2.0, 3.5, 0.5]
    assert [float(cell(ONE, n)) for n in numbers] == pytest.approx(list(map(use, numbers)))


def test_arithmetic_on_a_number_that_varies_raises_as_python_does():
    cell = Apply(lambda x, n: x * (1 / n))
    assert [float(cell(ONE, n)) for n in (1, 2, 4)] == [1, 0.5, 0.25]
    with pytest.raises(ZeroDivisionError):
        cell(ONE, 0)


def test_something_that_keeps_changing_is_named_once(capsys):
    cell = Apply(lambda x: x * len(cell.label))
    for length in range(1, 9):
        cell.label = "x" * length
        assert float(cell(ONE)) == length
    (notice,) = capsys.readouterr().err.splitlines()
    assert "test_pynative.py:" in notice and "'label' of Apply keeps changing" in notice


def test_writes_to_arguments_reach_the_caller(traces, device):
    def decode(x, cache):
        cache[1] += x[0]
        return cache.sum()

    cell, cache = Apply(decode), ops.zeros(3)
    assert [float(cell(ONE * n, cache)) for n in (1, 2, 3)] == [1, 3, 6]
    assert cache.tolist() == [0, 6, 0] and len(traces) == 1
    caches, array = ops.zeros((2, 3)), np.zeros(3, np.float32)
    cell(ONE, caches[1]), cell(ONE, array)
    assert (caches.tolist(), array.tolist()) == ([[0, 0, 0], [0, 1, 0]], [0, 1, 0])


@pytest.mark.parametrize("make", [Tensor, np.float32])
def test_changes_to_containers_among_the_arguments_reach_the_caller(make):
    def stage(batch, features):
        batch["y"] = batch["x"] * 2
        features.append(batch["y"])

    cell = Apply(stage)
    for n in (1.0, 2.0):
        batch, features = {"x": make([n])}, []
        given = batch["x"]
        cell(batch, features)
        assert float(features[0]) == 2 * n and batch == {"x": given, "y": features[0]}


@dataclasses.dataclass
class Output:
    logits: Tensor


class Named(dict):
    def __init__(self, loss=None):
        super().__init__(loss=loss)


def test_results_are_objects_of_their_own_on_every_call(traces):
    def forward(batch):
        groups = collections.defaultdict(list)
        groups["a"].append(batch.logits * 3)
        return Output(batch.logits * 2), Named(batch.logits), groups

    cell = Apply(forward)
    first, (output, named, groups) = (cell(Output(ONE * n)) for n in (1, 2))
    assert [float(x) for x in (first[0].logits, output.logits, named["loss"])] == [2, 4, 2]
    assert (float(groups["a"][0]), groups["b"], type(named), len(traces)) == (6, [], Named, 1)


def test_a_closure_that_leaves_a_call_has_its_tensors():
    def make(x):
        y = x * 2
        return lambda: y

    cell = Apply(make)
    assert [float(get()) for get in [cell(ONE * n) for n in (1, 2, 3)]] == [2, 4, 6]


def test_a_hook_may_record_in_an_object_or_a_dict(traces):
    recorder, table, net = Namespace(), {"out": None}, nn.SequentialCell(nn.ReLU())

    def save(cell, inputs, output):
        recorder.activation = table["out"] = output

    net[0].register_forward_hook(save)
    for n in range(1, 7):
        net(ONE * n)
        assert float(recorder.activation) == float(table["out"]) == n
    assert len(traces) == 3


def guarded(x, effect):
    if ops.isnan(x).any():
        effect()
    return x * 2


@pytest.mark.parametrize(
    "effect",
    [
        lambda: print("NaN"),
        lambda: sys.exit(1),
        lambda: os._exit(1),
        lambda: next(TICKETS),
        lambda: globals().update(LEVEL=5),
        lambda: ops.matmul(ONE, ops.ones((3, 3))),
        lambda: ms.set_seed(None),
    ],
)
def test_a_branch_that_is_not_taken_does_nothing(effect, capsys):
    ticket, cell = next(TICKETS), Apply(guarded)
    assert [float(cell(ONE, effect)) for _ in range(2)] == [2, 2]
    assert (capsys.readouterr().out, next(TICKETS), LEVEL) == ("", ticket + 1, 1)


def test_local_objects_change_only_on_the_path_that_is_taken():
    def select(x):
        flags, found = np.zeros(2, np.float32), {"large": []}
        for n in range(2):
            if x[n] > 5:
                flags[n] = 1
                found["large"].append(n)
        return Tensor(flags) * len(found["large"])

    assert Apply(select)(Tensor([9.0, 1.0])).tolist() == [1, 0]


def test_effects_before_a_tensor_condition_happen_once(capsys):
    log = []

    def forward(x, talk):
        log.append(1)
        if talk:
            print("once")
        return x * 2 if x > 0 else x

    assert [float(Apply(forward)(ONE, talk)) for talk in (False, True)] == [2, 2]
    assert (log, capsys.readouterr().out) == ([1, 1], "once\n")


def test_what_happened_before_an_error_stays():
    log, weight = [], Parameter(ONE)

    def fail(x):
        log.append(x * 2)
        ops.assign(weight, x * 3)
        raise KeyError

    with pytest.raises(KeyError):
        Apply(fail)(ONE)
    assert (float(log[0]), float(weight)) == (2, 3)


def test_a_debugger_still_sees_the_lines():
    seen = []

    def tracer(frame, event, argument):
        seen.append((frame.f_code.co_name, event))
        return tracer

    before = sys.gettrace()
    sys.settrace(tracer)
    try:
        Apply(lambda x: x * 2)(ONE)
        after = sys.gettrace()
    finally:
        sys.settrace(before)
    assert after is tracer and ("construct", "line") in seen


def test_a_source_that_was_edited_after_its_import_is_not_used(tmp_path, monkeypatch):
    text = "def forward(x):\n    return x * %s if x.sum() > 0 else x\n"
    (tmp_path / "edited.py").write_text(text % 2)
    monkeypatch.syspath_prepend(tmp_path)
    forward = importlib.import_module("edited").forward
    (tmp_path / "edited.py").write_text(text % 500)
    assert float(Apply(forward)(ONE)) == 2


def test_rewritten_code_keeps_its_private_names_and_lazy_annotations(tmp_path, monkeypatch, traces):
    (tmp_path / "private.py").write_text(
        """from __future__ import annotations
class Net:
    def __init__(self):
        self.__gain = 2
        def scale(x):
            def first(items: Undefined):
                return items[0]
            return first([x * self.__gain]) if x.sum() > 0 else -x
        self.scale = scale
"""
    )
    monkeypatch.syspath_prepend(tmp_path)
    cell = Apply(importlib.import_module("private").Net().scale)
    assert [float(cell(ONE * n)) for n in (1, -3, 2)] == [2, 3, 4] and len(traces) == 2


def test_a_function_does_not_keep_the_networks_that_it_was_used_on(compilations):
    apply, states = ms.jit(lambda net, x: net(x)), []
    for _ in range(4):
        net = nn.Dense(1, 11)
        apply(net, ONE)
        states.append(weakref.ref(net.weight._state))
    gc.collect()
    assert [state() is not None for state in states] == [False, False, False, True]
    nets = [nn.Dense(1, 12) for _ in range(3)]
    for net in nets * 4:
        apply(net, ONE)
    assert compilations() == 7
