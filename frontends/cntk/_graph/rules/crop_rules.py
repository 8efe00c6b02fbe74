"""Cropping, at given offsets or where two images that come from one picture line up."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from gradloom.compiler import ops
from gradloom.compiler.errors import OpError
from gradloom.compiler.ir import Value
from gradloom.compiler.ops.type_rules import require
from gradloom.frontends.cntk._graph.nodes import FunctionNode, source
from gradloom.frontends.cntk._graph.rules.elementwise_rules import ELEMENTWISE
from gradloom.frontends.cntk._graph.rules.registry import Context, rule
from gradloom.frontends.cntk._graph.rules.window_rules import Padding, per_axis, slide_of
from gradloom.frontends.cntk.variables import Variable

_IN_PLACE = {*ELEMENTWISE, "BatchNormalization", "Cast", "Dropout", "ReduceElements", "Splice"}


class _Placing(NamedTuple):
    """Along one axis, where one image's cell i lies in another: at `scale * i + shift`."""

    scale: Fraction = Fraction(1)
    shift: Fraction = Fraction(0)

    def then(self, other: "_Placing") -> "_Placing":
        return _Placing(other.scale * self.scale, other.scale * self.shift + other.shift)

    def inverse(self) -> "_Placing":
        return _Placing(1 / self.scale, -self.shift / self.scale)


@rule("Crop")
def crop(context: Context, x: Value, like: Value, *_: Value, offset: Sequence[int] = ()) -> Value:
    require(min(x.rank, like.rank) > 2 and len(offset) in (0, 2), "needs images, and two offsets")
    for axis in (-1, -2):
        start = _offset(context.node, axis)
        require(0 <= start <= x.shape[axis] - like.shape[axis], "the crop does not fit the image")
        x = ops.narrow(x, x.rank + axis, start, like.shape[axis])
    return x


def _offset(node: FunctionNode, axis: int) -> int:
    if given := node.attributes["offset"]:
        return int(given[-1 - axis])
    image, like, *alike = map(source, node.inputs)
    ours = dict(_ancestors(image, axis))
    if alike and alike[0] in ours:
        ours[alike[1]] = ours[alike[0]]
    for ancestor, placing in _ancestors(like, axis):
        if ancestor in ours:
            scale, shift = placing.then(ours[ancestor].inverse())
            require(scale == 1, "the two images are at different scales")
            return int(shift)
    raise OpError("the two images have no common ancestor to line them up by")


def _ancestors(image: Variable, axis: int) -> Iterator[tuple[Variable, _Placing]]:
    """Nearest first, each with where the image's cells lie in it."""
    found, seen = [(image, _Placing())], {image}
    for variable, placing in found:
        yield variable, placing
        for operand, step in _images_read(variable._node, axis) if variable._node else ():
            if (held := source(operand)) not in seen:
                seen.add(held)
                found.append((held, placing.then(step)))


def _images_read(node: FunctionNode, axis: int) -> list[tuple[Variable, _Placing]]:
    given, result = node.attributes, node.outputs[0]
    if node.op == "Crop":
        return [(node.inputs[0], _Placing(shift=Fraction(_offset(node, axis))))]
    if node.op == "Pooling":
        taps = (1, *given["window"])[axis]
        return [(node.inputs[0], _centres(node, node.inputs[0], axis, taps))]
    if node.op == "Convolution":
        kernel, x = node.inputs
        taps = (kernel.shape[axis] - 1) * per_axis(given["dilation"], 2)[axis] + 1
        if given["transpose"]:
            return [(x, _centres(node, result, axis, taps).inverse())]
        return [(x, _centres(node, x, axis, taps))]
    images = [x for x in node.inputs if x.shape[-2:] == result.shape[-2:]]
    return [(x, _Placing()) for x in images] if node.op in _IN_PLACE else []


def _centres(node: FunctionNode, image: Variable, axis: int, taps: int) -> _Placing:
    """Of the windows that slide over an image."""
    stride, size = per_axis(node.attributes["strides"], 2)[axis], image.shape[axis]
    padding: Padding = per_axis(node.attributes["padding"], 2)[axis]
    is_fixed = size > 0 or stride <= 2 or padding is not True
    require(is_fixed, "the offset would depend on a free extent; use crop_manual")
    low = slide_of(size if size > 0 else taps, taps, stride, padding).low
    return _Placing(Fraction(stride), Fraction(taps - 1, 2) - low)
