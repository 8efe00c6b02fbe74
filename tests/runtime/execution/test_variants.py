"""What the cache of variants keeps, and what it lets go, for both frontends."""

import gc
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gradloom.frontends import cntk as C
from gradloom.frontends import mindspore as ms
from gradloom.frontends.mindspore import nn, ops
from gradloom.runtime.devices import get_device
from gradloom.runtime.execution import variants
from gradloom.runtime.execution.variants import Variants
from gradloom.runtime.system import settings


@pytest.fixture(autouse=True)
def compilations(monkeypatch):
    monkeypatch.setenv(settings.DEVICE, "reference")
    statistics = get_device("reference").statistics
    before = statistics.graphs_compiled
    return lambda: statistics.graphs_compiled - before


@pytest.fixture
def bounded(monkeypatch):
    def set_bound(nbytes):
        ledger = variants._Ledger(nbytes)
        monkeypatch.setattr(variants, "_ledger", lambda: ledger)
        return ledger

    return set_bound


class Sized:
    def __init__(self, nbytes):
        self.nbytes = nbytes


def filled(keys, nbytes):
    owner = Variants()
    for key in keys:
        owner.use(key, Sized(nbytes))
    return owner


def test_the_least_recently_used_of_all_owners_goes(bounded):
    bounded(60)
    first = filled("abcd", 10)
    first.use("a", *first.find("a"))
    second = filled("efg", 10)
    assert [key for key in "abcd" if first.find(key)] == ["a", "c", "d"] and len(second) == 3


def test_each_owner_keeps_two_however_large(bounded):
    bounded(60)
    owners = [filled("abc", 1000) for _ in range(6)]
    assert all(owner.find("b") and owner.find("c") for owner in owners)
    assert not any(owner.find("a") for owner in owners[:-1])


def test_a_dropped_owner_is_charged_no_longer(bounded):
    ledger = bounded(60)
    kept = filled("abc", 10)
    for _ in range(5):
        filled("def", 10)
    kept.use("d", Sized(10))
    assert (len(kept), ledger.currsize) == (4, 40)


def test_one_key_has_a_limited_number():
    assert len(filled("a" * 40, 1)) == 16


def test_a_second_pass_over_many_shapes_compiles_nothing(compilations):
    net = nn.Dense(4, 2)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.SGD(net.trainable_params()))
    model = C.layers.Dense(2)(C.input_variable(4))
    pinned = ms.jit(lambda x: sum(x[row] for row in range(0, len(x), 8)))
    counts = []
    for _ in range(2):
        for length in range(2, 42):
            step(ops.ones((length, 4)), ops.ones((length, 2)))
            model.eval(np.ones((length, 4), np.float32))
            pinned(ops.ones((length, 4)))
        counts.append(compilations())
    assert counts[0] == counts[1] > 6


def test_a_variant_is_charged_for_its_constants(bounded, compilations):
    class Lookup(nn.Cell):
        def construct(self, x):
            return x.sum() * table

    bounded(4_500_000)
    table, cell = ms.Tensor(np.arange(125_000, dtype=np.float32)), Lookup()
    for rank in range(1, 9):
        cell(ops.ones((1,) * rank))
    cell(ops.ones((1,) * 5))
    assert compilations() == 8
    cell(ops.ones((1,) * 4))
    assert compilations() == 9


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("dropped", [0, 1])
def test_a_dropped_network_is_freed_though_it_shared_a_graph(
    monkeypatch, device, dropped, compilations
):
    def gradient(first, second):
        return ms.grad(lambda x: second(first(x)).sum(), None, second.weight)(ops.ones((2, 3)))

    monkeypatch.setenv(settings.DEVICE, device)
    nets, statistics = [nn.Dense(3, 3), nn.Dense(3, 3)], get_device(device).statistics
    gradient(*nets), gc.collect()
    compiled = statistics.graphs_compiled
    gradient(*nets)
    assert statistics.graphs_compiled == compiled
    buffer = weakref.ref(nets.pop(dropped).weight._state.view)
    gc.collect()
    assert buffer() is None


def test_a_dropped_cntk_model_is_freed():
    model = C.layers.Dense(2)(C.input_variable(4))
    model.eval(np.ones((3, 4), np.float32))
    buffer = weakref.ref(model.parameters[0]._state.view)
    del model
    gc.collect()
    assert buffer() is None


def test_an_edit_drops_only_the_graphs_that_it_changes(compilations):
    x, data = C.input_variable(400), np.ones((1, 400), np.float32)
    plain, dropout = C.relu(x), C.dropout(x, 0.5)

    def zeros():
        plain.eval(data)
        _, values = dropout.forward({x: data}, keep_for_backward={dropout.output})
        return (values[dropout.output] == 0).any()

    assert zeros()
    (C.placeholder() + plain).replace_placeholder(dropout)
    assert zeros() and compilations() == 2
    dropout.set_attribute("dropoutRate", 0)
    assert not zeros() and compilations() == 3


def test_threads_share_a_cell_while_variants_are_dropped(bounded):
    def serve(offset):
        lengths = [2 + (n * 7 + offset) % 10 for n in range(60)]
        return [len(cell(ops.ones((length, 4)))) for length in lengths] == lengths

    bounded(100_000)
    cell, interval = nn.Dense(4, 2), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as threads:
            assert all(threads.map(serve, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert len(vars(cell)["_gradloom_traces"]._variants) < 10
