"""Fills, ranges, identity matrices and window functions."""

from gradloom.frontends.common.arrays.algebra import window_functions
from gradloom.frontends.common.arrays.shapes import creation
from gradloom.frontends.mindspore._api.spellings import expose

expose(
    creation.full,
    ops="""zeros(size, dtype=None) -> value=0.0; Zeros()(size, dtype=None) -> value=0.0;
        ones(shape, dtype=None) -> value=1.0; Ones()(shape, dtype=None) -> value=1.0;
        full(size, fill_value, *, dtype=None) -> dtype=dtype or int64;
        fill(type, shape, value) -> dtype=type; Fill()(dtype, dims, x); FillV2()(shape, value)""",
    mint="""zeros(size, *, dtype=None) -> value=0.0; ones(size, *, dtype=None) -> value=1.0;
        empty(*size, dtype=None, device=None, pin_memory=False) -> value=0.0;
        full(size, fill_value, *, dtype=None)""",
    numpy="""zeros|empty(shape, dtype=float32) -> value=0.0;
        ones(shape, dtype=float32) -> value=1.0;
        full(shape, fill_value, dtype=None) -> integers_as=int32""",
    hints="pin_memory",
)
expose(
    creation.full_like,
    ops="""zeros_like(input, *, dtype=None) -> value=0; zeros_like(x) -> value=0;
        ZerosLike()(x) -> value=0; ones_like(input, *, dtype=None) -> value=1;
        OnesLike()(x) -> value=1; full_like(input, fill_value, *, dtype=None);
        also: ZerosLike()(x, *, dtype) -> value=0; also: OnesLike()(x, *, dtype) -> value=1;
        fills(x, value); Fills()(x, value)""",
    mint="""zeros_like(input, *, dtype=None) -> value=0; ones_like(input, *, dtype=None) -> value=1;
        empty_like(input, *, dtype=None, device=None, pin_memory=False) -> value=0;
        full_like(input, fill_value, *, dtype=None)""",
    method="""fill|fills|fill_(value); also: fill(fill_value, *, dtype=None);
        zero_() -> value=0; new_zeros(size, dtype=None) -> value=0;
        new_ones(size, dtype=None) -> value=1; new_full(size, fill_value, *, dtype=None);
        new_empty(size, *, dtype=None, device=None) -> value=0""",
    numpy="""zeros_like(a, dtype=None, shape=None) -> value=0;
        ones_like(a, dtype=None, shape=None) -> value=1;
        empty_like(prototype, dtype=None, shape=None) -> value=0;
        full_like(a, fill_value, dtype=None, shape=None)""",
    hints="pin_memory",
)
expose(creation.full_like, ops="zero_(input) -> value=0", in_place=True)
expose(creation.epsilon_like, ops="eps(x); Eps()(x)")
expose(
    creation.eye,
    ops="""eye(n, m=None, dtype=None) -> columns=m; Eye()(n, m, dtype);
        also: Eye()(n, m=None, dtype=None) -> columns=m; also: eye(n, m, t) -> dtype=t""",
    mint="eye(n, m=None, dtype=None) -> columns=m",
    numpy="""eye(N, M=None, k: int | Tensor = 0, dtype=float32) -> columns=M, offset=k;
        also: eye(N, M, dtype); identity(n, dtype=float32)""",
)
expose(
    creation.ones_below_diagonal,
    numpy="tri(N, M=None, k=0, dtype=float32) -> columns=M, offset=k",
)
expose(
    creation.arange,
    ops="""arange(start=0, end=None, step=1, *, dtype=None); tensor_range(start, end, step);
        range(start, end, step, maxlen=1000000); Range(maxlen=1000000)(start, end, step)""",
    mint="arange(start=0, end=None, step=1, *, dtype=None)",
    numpy="arange(start, stop=None, step=None, dtype=None) -> end=stop, integers_as=int32",
    nn="Range(start, limit=None, delta=1)() -> end=limit, step=delta, integers_as=int32",
    hints="maxlen",
)
_AS_VECTOR = "result=result[:, 0] if result.shape[1:] == (1,) else result"
expose(
    creation.linspace,
    ops=f"""linspace(start, end, steps) -> {_AS_VECTOR};
        LinSpace()(start, stop, num) -> {_AS_VECTOR}""",
    mint="linspace(start, end, steps, *, dtype=None)",
    numpy="""linspace(start, stop, num=50, endpoint=True, retstep=False, dtype=None, axis=0)
        -> count=num, with_step=retstep""",
    nn="LinSpace(start, stop, num)()",
)
expose(
    creation.logspace,
    ops="""logspace(start, end, steps, base=10, *, dtype=float32);
        LogSpace(steps=10, base=10, dtype=float32)(start, end) -> count=steps""",
    numpy="""logspace(start, stop, num=50, endpoint=True, base=10.0, dtype=None, axis=0)
        -> count=num""",
)
expose(
    creation.geomspace,
    numpy="geomspace(start, stop, num=50, endpoint=True, dtype=None, axis=0) -> count=num",
)
expose(
    creation.position_grids,
    numpy="indices(dimensions, dtype=int32, sparse=False) -> result=list(result)",
)
expose(creation.counting, numpy="diag_indices(n, ndim=2) -> dtype=int32, result=(result,) * ndim")
expose(creation.sequence_mask, ops="sequence_mask(lengths, maxlen=None) -> length=maxlen")
expose(
    creation.vandermonde,
    ops="vander(x, N=None) -> columns=N, integers_as=int64",
    numpy="vander(x, N=None, increasing=False) -> columns=N",
)

_HANN, _HAMMING, _BLACKMAN = "(0.5, 0.5)", "(0.54, 0.46)", "(0.42, 0.5, 0.08)"
expose(
    window_functions.cosine_window,
    ops=f"""hann_window(window_length, periodic=True, *, dtype=None)
            -> weights={_HANN}, dtype=dtype or float64;
        hamming_window(window_length, periodic=True, alpha=0.54, beta=0.46, *, dtype=None)
            -> weights=(alpha, beta);
        HammingWindow(periodic=True, alpha=0.54, beta=0.46, dtype=float32)(length)
            -> weights=(alpha, beta);
        blackman_window(window_length, periodic=True, *, dtype=None) -> weights={_BLACKMAN};
        BlackmanWindow(periodic=True, dtype=float32)(window_length) -> weights={_BLACKMAN}""",
    numpy=f"""hanning(M) -> weights={_HANN}; hamming(M) -> weights={_HAMMING};
        blackman(M) -> weights={_BLACKMAN}""",
)
expose(
    window_functions.bartlett_window,
    ops="""bartlett_window(window_length, periodic=True, *, dtype=None);
        BartlettWindow(periodic=True, dtype=float32)(window_length)""",
    numpy="bartlett(M)",
)
expose(
    window_functions.kaiser_window,
    ops="kaiser_window(window_length, periodic=True, beta=12.0, *, dtype=None)",
)
