"""Annotations for a meaning's arguments that scripts give in many forms.

A frontend's binder turns an integer, a list, several arguments or a tensor into what these say.
"""

from collections.abc import Sequence
from typing import Annotated

from gradloom.compiler.ir import Value

Integers = Annotated[tuple[int, ...], "integers"]
"""Axes, strides, offsets and the like."""
Extents = Annotated[tuple[int, ...], "extents"]
"""A shape, or other lengths. Those that Python has worked out from data become symbols."""
Extent = Annotated[int, "extent"]
Values = Annotated[Sequence[Value], "values"]
"""One or more tensors, given as a tuple or a list."""
