"""Variances, weighted means and covariances."""

from gradloom.frontends.common.arrays.statistics import moments
from gradloom.frontends.mindspore._api.spellings import expose

_OLDER = "axis=None, ddof=0, keepdims=False)"
_NEWER = "dim=None, *, correction=1, keepdim=False) -> ddof=correction"

for _name, _alone, _with_mean, _of_numbers in [
    ("var", moments.variance, moments.variance_and_mean, moments.nan_variance),
    ("std", moments.deviation, moments.deviation_and_mean, moments.nan_deviation),
]:
    expose(
        _alone,
        ops=f"{_name}(input, {_OLDER}",
        mint=f"{_name}(input, {_NEWER}",
        method=f"{_name}({_OLDER}; {_name}({_NEWER}",
        numpy=f"{_name}(x, {_OLDER}",
    )
    expose(_with_mean, ops=f"{_name}_mean(input, {_OLDER}", mint=f"{_name}_mean(input, {_NEWER}")
    expose(_of_numbers, numpy=f"nan{_name}(a, axis=None, dtype=None, ddof=0, keepdims=False)")

expose(
    moments.deviation_and_mean,
    ops="ReduceStd(axis=[], unbiased=True, keep_dims=False)(x) -> ddof=int(unbiased)",
)
expose(moments.mean_and_variance, nn="Moments(axis=None, keep_dims=None)(x)")
expose(
    moments.weighted_mean,
    numpy="""average(x, axis=None, weights=None, returned=False)
        -> result=result if returned else result[0]""",
)
expose(
    moments.covariance,
    ops="cov(input, *, correction=1, fweights=None, aweights=None) -> ddof=correction",
    method="cov(*, correction=1, fweights=None, aweights=None) -> ddof=correction",
    numpy="""cov(m, y=None, rowvar=True, bias=False, ddof=None, fweights=None, aweights=None,
        dtype=None) -> in_rows=rowvar, ddof=int(not bias) if ddof is None else ddof""",
)
expose(moments.correlation, numpy="corrcoef(x, y=None, rowvar=True, dtype=None) -> in_rows=rowvar")
