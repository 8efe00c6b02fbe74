"""Each sample, through each spelling of its meaning: eager, compiled and differentiated."""

import mindspore as ms
import numpy as np
import pytest
import scipy.sparse
from support.samples import sample_calls, sample_table

from gradloom.frontends.mindspore._api.spellings import SPELLINGS
from gradloom.frontends.mindspore.common.api import _compiled_call
from gradloom.runtime.system import settings

SAMPLES = [x for family in sample_table.FAMILIES for x in sample_table.samples_of(family)]
GRADLOOM = sample_calls.MindSpore()
each_sample = pytest.mark.parametrize(
    "sample", SAMPLES, ids=[f"{x.family}:{x.line}:{x.name}" for x in SAMPLES]
)


def decoded(items):
    arrays = []
    for dtype, shape, numbers in items:
        is_complex = dtype.startswith("complex")
        flat = np.array(numbers, "f8").view("c16") if is_complex else np.array(numbers, dtype)
        arrays.append(flat.astype(dtype).reshape(shape))
    return arrays


def coo_array(indices, values, shape):
    return scipy.sparse.coo_array((values, indices.T), shape)


def csr_array(indptr, indices, values, shape):
    return scipy.sparse.csr_array((values, indices, indptr), shape)


def expectation(sample, call):
    """The values, their gradients if those are recorded, and whether the types are this call's."""
    if "_expect" in sample.options:
        names = GRADLOOM.names | sample_calls.makers(np.asarray)
        names |= {"np": np, "inf": np.inf, "nan": np.nan, "parameter": lambda x: x}
        names |= {"COOTensor": coo_array, "CSRTensor": csr_array}
        names |= {name: eval(text, names) for name, text in sample.arguments.items()}
        results = eval(sample.options["_expect"], names | {"scipy": scipy})
        return list(map(np.asarray, sample_calls.leaves(results))), None, False
    records = sample_table.records_of(sample.family)
    assert call in records, f"{call} has not been recorded"
    trusted = (x for x in (call, *sample_table.calls_of(sample)) if records.get(x))
    source = next((x for x in trusted if not sample.is_named_by("_distrust", x)), None)
    assert source, f"no peer runs any spelling of {call}"
    record = records[source]
    has_gradients = source == call and "gradients" in record and not sample.option("_differences")
    gradients = decoded(record["gradients"]) if has_gradients else None
    return decoded(record["values"]), gradients, source == call and record["by"] == "mindspore"


def assert_close(found, wanted, call):
    """Relative to each element, but for a millionth of the largest, which cancellation may lose."""
    if wanted.dtype.kind not in "fc":
        return np.testing.assert_array_equal(found, wanted, call)
    rtol = 4e-3 if "float16" in (found.dtype.name, wanted.dtype.name) else 1e-4
    largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    return np.testing.assert_allclose(found, wanted, rtol, largest * rtol / 50, err_msg=call)


def assert_values(sample, call, results):
    values, _, has_types = expectation(sample, call)
    found = list(map(GRADLOOM.array, results))
    if sample.option("_updated"):
        found, values = (x[-call.count("parameter(") :] for x in (found, values))
    assert [x.shape for x in found] == [x.shape for x in values], call
    if has_types:
        assert [x.dtype for x in found] == [x.dtype for x in values], call
    if not sample.option("_random"):
        for x, wanted in zip(found, values, strict=True):
            assert_close(x, wanted, call)


def assert_agrees_with_differences(function, gradients, call):
    """Along one random direction, in float64."""
    points = [x.astype("f8") for x in function.arrays if x.dtype.kind == "f"]
    steps = [np.random.RandomState(n).standard_normal(x.shape) for n, x in enumerate(points)]

    def at(distance):
        moved = (np.asarray(x + distance * step) for x, step in zip(points, steps, strict=True))
        return float(function.weighted_sum(*map(ms.Tensor, moved)))

    terms = [g * step for g, step in zip(gradients, steps, strict=True)]
    size = np.sqrt(sum((term**2).sum() for term in terms))
    slope = (at(1e-4) - at(-1e-4)) / 2e-4
    assert sum(term.sum() for term in terms) == pytest.approx(slope, abs=1e-3 * size + 1e-7), call


def check(sample, call, spellings):
    function = sample_calls.Call(GRADLOOM, call)
    results = function.results(*function.operands())
    assert_values(sample, call, results)
    updates = "parameter(" in call or any(x.is_in_place for x in spellings) or "inplace" in call
    differentiable = any(map(sample_calls.is_float, function.arrays)) and not updates
    differentiable &= sample.wants_gradients and any(map(sample_calls.is_float, results))
    if "parameter(" not in call:
        # Not `jit`, under which some methods take their older forms.
        traced = _compiled_call(function.results, None, function.results, function.operands(), {})
        assert_values(sample, call, traced)
    if differentiable:
        found, wanted = (
            list(map(GRADLOOM.array, function.gradients())),
            expectation(sample, call)[1],
        )
        if wanted is None:
            assert_agrees_with_differences(function, found, call)
        for x, recorded in zip(found, wanted, strict=True) if wanted else ():
            assert_close(x, recorded, f"the gradient of {call}")


@each_sample
def test_every_spelling(sample, release_2):
    calls = sample_table.calls_of(sample)
    assert calls, "no spelling takes these arguments"
    for call, spellings in calls.items():
        check(sample, call, spellings)


@each_sample
def test_on_kernels(sample, release_2, monkeypatch):
    """The spellings of a meaning come to the same ops, so one serves."""
    monkeypatch.setenv(settings.DEVICE, "cpu")
    check(sample, *next(iter(sample_table.calls_of(sample).items())))


def test_every_name_has_a_sample_for_each_of_its_meanings():
    def meanings(spellings):
        return {(x.namespace, x.name, x.meaning) for x in spellings if x.tag != "1"}

    reached = (
        x for sample in SAMPLES for row in sample_table.calls_of(sample).values() for x in row
    )
    every = (x for names in SPELLINGS.values() for row in names.values() for x in row)
    lacking = sorted(f"{x}.{name}" for x, name, _ in meanings(every) - meanings(reached))
    assert not lacking, " ".join(lacking)
