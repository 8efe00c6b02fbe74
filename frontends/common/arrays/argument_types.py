"""Annotations for a meaning's integer arguments, which scripts give in many forms.

A frontend's binder turns an integer, a list, several arguments or a tensor into what these say.
"""

from typing import Annotated

Integers = Annotated[tuple[int, ...], "integers"]
"""Axes, strides, offsets and the like."""
Extents = Annotated[tuple[int, ...], "extents"]
"""A shape, or other lengths. Those that Python has worked out from data become symbols."""
Extent = Annotated[int, "extent"]
