"""Elementwise functions of one operand."""

from gradloom.frontends.common.arrays.elementwise import unary_math
from gradloom.frontends.mindspore._api.regular_forms import unary

_AS_FLOAT = "(x, dtype=None) -> as_float=True"
_NAN_TO_NUM = "nan=None, posinf=None, neginf=None"

unary(
    unary_math.absolute,
    ops="Abs abs absolute",
    mint="abs",
    method="abs absolute",
    numpy="abs absolute fabs",
)
unary(
    unary_math.negative,
    ops="Neg neg negative neg_tensor",
    mint="neg negative",
    method="neg negative",
    numpy="negative(a, dtype=None)",
)
unary(unary_math.positive, ops="positive", method="positive", numpy="positive(a, dtype=None)")
unary(
    unary_math.sign,
    ops="Sign sign sgn",
    mint="sign",
    method="sign sign_ sgn",
    numpy=f"2: sign{_AS_FLOAT}; 1: sign(x, dtype=None)",
)
unary(unary_math.square, ops="Square square", mint="square", method="square", numpy="square")
unary(unary_math.sqrt, ops="Sqrt()(x); sqrt(x)", mint="sqrt", method="sqrt", numpy="sqrt")
unary(unary_math.rsqrt, ops="Rsqrt rsqrt", mint="rsqrt", method="rsqrt")
unary(unary_math.cube_root, numpy="cbrt")
unary(
    unary_math.reciprocal,
    ops="""Reciprocal reciprocal;
        Inv()(x) -> keep_integers=True; inv(x) -> keep_integers=True""",
    mint="reciprocal",
    method="reciprocal; inv() -> keep_integers=True",
    numpy="reciprocal(x, dtype=None) -> keep_integers=True",
)

unary(unary_math.exp, ops="Exp exp tensor_exp", mint="exp", method="exp exp_", numpy="exp")
unary(unary_math.exp2, ops="exp2", mint="exp2", mint_special="exp2", numpy="exp2")
unary(
    unary_math.expm1,
    ops="Expm1 expm1 tensor_expm1",
    mint="expm1",
    mint_special="expm1",
    method="expm1",
    numpy="expm1",
)
unary(unary_math.log, ops="Log log", mint="log", method="log log_", numpy="log")
unary(unary_math.log2, ops="log2", mint="log2", method="log2", numpy="log2")
unary(unary_math.log10, ops="log10", mint="log10", method="log10", numpy="log10")
unary(
    unary_math.log1p,
    ops="Log1p log1p",
    mint="log1p",
    mint_special="log1p",
    method="log1p",
    numpy="log1p",
)
unary(
    unary_math.logit, ops="Logit(eps=-1.0)(input); logit(input, eps=None)", method="logit(eps=None)"
)
unary(unary_math.erf, ops="Erf erf", mint="erf", method="erf")
unary(unary_math.erfc, ops="Erfc erfc", mint="erfc", mint_special="erfc", method="erfc")
unary(
    unary_math.sigmoid,
    ops="Sigmoid sigmoid",
    nn="Sigmoid",
    mint="sigmoid",
    mint_nn="Sigmoid",
    mint_functional="sigmoid sigmoid_",
    method="sigmoid sigmoid_",
)
unary(unary_math.sigmoid, ops="inplace_sigmoid", in_place=True)
unary(
    unary_math.tanh,
    ops="Tanh tanh",
    nn="Tanh",
    mint="tanh",
    mint_nn="Tanh",
    mint_functional="tanh",
    method="tanh tanh_",
    numpy="tanh",
)
unary(unary_math.tanh, ops="tanh_", in_place=True)

unary(unary_math.sin, ops="Sin sin", mint="sin", method="sin", numpy="sin")
unary(unary_math.cos, ops="Cos cos", mint="cos", method="cos", numpy="cos")
unary(unary_math.tan, ops="Tan tan", mint="tan", method="tan", numpy="tan")
unary(unary_math.sinh, ops="Sinh sinh", mint="sinh", method="sinh", numpy="sinh")
unary(unary_math.cosh, ops="Cosh cosh", mint="cosh", method="cosh", numpy="cosh")
unary(unary_math.sinc, ops="Sinc sinc", mint="sinc", mint_special="sinc", method="sinc")
unary(
    unary_math.arcsin,
    ops="Asin asin; arcsin(x)",
    mint="asin; arcsin(x)",
    method="asin arcsin",
    numpy="arcsin",
)
unary(
    unary_math.arccos,
    ops="ACos acos arccos",
    mint="acos arccos",
    method="acos arccos",
    numpy="arccos(input, dtype=None)",
)
for _meaning, _name in (
    (unary_math.arctan, "tan"),
    (unary_math.arcsinh, "sinh"),
    (unary_math.arccosh, "cosh"),
    (unary_math.arctanh, "tanh"),
):
    _both = f"a{_name} arc{_name}"
    unary(_meaning, ops=f"A{_name} {_both}", mint=_both, method=_both, numpy=f"arc{_name}")
unary(unary_math.radians, ops="deg2rad(x)", method="deg2rad", numpy="deg2rad radians")
unary(unary_math.degrees, ops="rad2deg(x)", method="rad2deg", numpy="rad2deg")

unary(unary_math.floor, ops="Floor floor", mint="floor", method="floor floor_", numpy="floor")
unary(unary_math.ceil, ops="Ceil ceil", mint="ceil", method="ceil", numpy=f"ceil{_AS_FLOAT}")
unary(
    unary_math.truncate,
    ops="Trunc trunc",
    mint="trunc fix",
    method="trunc",
    numpy=f"trunc{_AS_FLOAT}; fix(x) -> as_float=True",
)
unary(unary_math.fraction, ops="frac(x)", mint="frac", method="frac")
unary(
    unary_math.round_to_decimals,
    ops="Round()(input, decimals=0); round(input, *, decimals=0); Rint rint",
    mint="round(input, *, decimals=0)",
    mint_special="round",
    method="round(decimals=0)",
    numpy="round|around(a, decimals=0); rint",
)
unary(
    unary_math.nan_to_num,
    ops=f"NanToNum({_NAN_TO_NUM})(input); nan_to_num(input, {_NAN_TO_NUM})",
    mint=f"nan_to_num(input, {_NAN_TO_NUM})",
    method=f"nan_to_num({_NAN_TO_NUM})",
)
