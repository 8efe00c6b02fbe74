"""NumPy's type for the arrays of bfloat16 tensors."""

from gradloom.compiler.ir import DType

bfloat16 = DType.BF16.numpy.type
