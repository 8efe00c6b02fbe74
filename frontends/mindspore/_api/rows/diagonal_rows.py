"""Diagonals, triangles and bands."""

from gradloom.frontends.common.arrays.shapes import diagonals
from gradloom.frontends.mindspore._api.spellings import expose

for _name, _upper in (("tril", False), ("triu", True)):
    _BY_DIAGONAL, _BY_K = f"offset=diagonal, upper={_upper}", f"offset=k, upper={_upper}"
    _PAIR = f"{_BY_K}, dtype=int32, result=tuple(result)"
    expose(
        diagonals.triangle,
        ops=f"""{_name}(input, diagonal=0) -> {_BY_DIAGONAL};
            {_name.title()}(diagonal=0)(input) -> {_BY_DIAGONAL}""",
        mint=f"{_name}(input, diagonal=0) -> {_BY_DIAGONAL}",
        method=f"{_name}(diagonal=0) -> {_BY_DIAGONAL}",
        numpy=f"{_name}(m, k=0) -> {_BY_K}",
        nn=f"{_name.title()}()(x, k=0) -> {_BY_K}",
    )
    expose(
        diagonals.triangle_positions,
        ops=f"""{_name}_indices(row, col, offset=0, *, dtype=int64) -> upper={_upper};
            {_name.title()}Indices(row, col, offset=0, dtype=int32)() -> upper={_upper}""",
        numpy=f"{_name}_indices(n, k=0, m=None) -> columns=m, {_PAIR}",
    )
    expose(diagonals.triangle_positions_in, numpy=f"{_name}_indices_from(arr, k=0) -> {_PAIR}")
expose(diagonals.band, ops="matrix_band_part(x, lower, upper); MatrixBandPart()(x, lower, upper)")
expose(
    diagonals.diagonal,
    ops="diagonal(input, offset=0, dim1=0, dim2=1) -> axis1=dim1, axis2=dim2",
    method="diagonal(offset=0, axis1=0, axis2=1)",
    numpy="diagonal(a, offset=0, axis1=0, axis2=1)",
    nn="MatrixDiagPart()(input_x) -> axis1=-2, axis2=-1",
)
expose(
    diagonals.embed_diagonal,
    ops="diag_embed(input, offset=0, dim1=-2, dim2=-1) -> axis1=dim1, axis2=dim2",
    nn="MatrixDiag()(input_x)",
)
expose(
    diagonals.embed_flattened,
    ops="diagflat(input, offset=0)",
    method="diagflat(offset=0)",
    numpy="diagflat(v, k=0) -> offset=k",
)
expose(diagonals.embed_whole, ops="diag(input); Diag()(input)", method="diag()")
expose(diagonals.whole_diagonal, ops="DiagPart()(input_x)")
expose(
    diagonals.to_or_from_diagonal,
    mint="diag(input, diagonal=0) -> offset=diagonal",
    method="diag(diagonal=0) -> offset=diagonal",
    numpy="diag(v, k=0) -> offset=k",
)
expose(diagonals.block_diagonal, ops="block_diag(*inputs)", scipy_linalg="block_diag(*arrs)")
expose(
    diagonals.pack_diagonals,
    ops="""matrix_diag_part(x, k, padding_value, align='RIGHT_LEFT');
        MatrixDiagPartV3(align='RIGHT_LEFT')(x, k, padding_value)""",
)
expose(
    diagonals.set_diagonals,
    ops="""matrix_set_diag(x, diagonal, k=0, align='RIGHT_LEFT') -> offsets=k;
        MatrixSetDiagV3(align='RIGHT_LEFT')(x, diagonal, k)""",
    nn="MatrixSetDiag()(input_x, diagonal)",
)
expose(
    diagonals.unpack_diagonals,
    ops="""matrix_diag(x, k=0, num_rows=-1, num_cols=-1, padding_value=0, align='RIGHT_LEFT')
            -> offsets=k, rows=num_rows, columns=num_cols, value=padding_value;
        MatrixDiagV3(align='RIGHT_LEFT')(x, k, num_rows, num_cols, padding_value)""",
)
