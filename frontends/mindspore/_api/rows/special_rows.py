"""Special functions, and the others that NumPy computes element by element."""

from gradloom.frontends.common.arrays.elementwise import special_math
from gradloom.frontends.mindspore._api.regular_forms import binary, unary
from gradloom.frontends.mindspore._api.spellings import expose

unary(
    special_math.log_gamma,
    ops="Lgamma()(x); lgamma",
    method="lgamma",
    nn="LGamma; LGamma()(input_x)",
)
unary(special_math.digamma, ops="Digamma()(x); digamma", method="digamma", nn="DiGamma")
expose(special_math.polygamma, ops="Polygamma()(a, x); polygamma(n, input)")
expose(
    special_math.multivariate_log_gamma,
    ops="Mvlgamma(p)(x); mvlgamma(input, p)",
    method="mvlgamma(p)",
)
binary(
    special_math.lower_incomplete_gamma,
    ops="Igamma()(a, x); igamma",
    method="igamma",
    nn="IGamma()(a, x)",
)
binary(special_math.upper_incomplete_gamma, ops="Igammac()(a, x); igammac", method="igammac")
binary(special_math.log_beta, nn="LBeta()(x, y)")
expose(special_math.incomplete_beta, ops="Betainc()(a, b, x)")
binary(special_math.hurwitz_zeta, ops="Zeta()(x, q); zeta")
unary(special_math.inverse_erf, ops="Erfinv erfinv", mint="erfinv", method="erfinv erfinv_")
unary(special_math.inverse_erf, ops="erfinv_", in_place=True)

unary(special_math.of_one("i0"), ops="BesselI0()(x); bessel_i0(x); i0", method="i0")
for _kind in ("i0e", "i1", "i1e", "j0", "j1", "k0", "k0e", "k1", "k1e", "y0", "y1"):
    unary(special_math.of_one(_kind), ops=f"Bessel{_kind.capitalize()}()(x); bessel_{_kind}(x)")

binary(special_math.greatest_common_divisor, ops="Gcd gcd", mint="gcd", method="gcd", numpy="gcd")
binary(special_math.least_common_multiple, ops="Lcm()(x1, x2); lcm", method="lcm", numpy="lcm")
binary(special_math.next_after, ops="NextAfter nextafter", method="nextafter")
