"""Loads and stores at an index. How the lanes lie in memory picks the instruction."""

from collections.abc import Mapping
from dataclasses import dataclass

from gradloom.compiler.codegen.loops.index import Atom, Guards, Index, Lane, Scaled
from gradloom.compiler.codegen.loops.instructions import Expr, Place
from gradloom.compiler.codegen.loops.loop_builder import Integer, LoopBuilder
from gradloom.compiler.ir import DType


@dataclass(frozen=True)
class Memory:
    base: Expr
    constant: bool = False
    """Nothing is read after it is written, so loads may be shared and may leave loops."""

    @staticmethod
    def at(k: LoopBuilder, place: Place, dtype: DType, *, constant: bool = False) -> "Memory":
        return Memory(k.pointer(place, dtype), constant)

    @staticmethod
    def scratch(k: LoopBuilder, dtype: DType, elements: int) -> "Memory":
        return Memory(k.scratch(dtype, elements))

    def load(self, offset: Index, guards: Guards = ()) -> Expr:
        """Where a guard fails, the value is arbitrary and nothing outside the buffer is read."""
        k, lane = self.base.builder, offset.lane
        if guards:
            variables = offset.leaves()
            guards = tuple(g for g in guards if _bears_on(g, variables))
        if lane is None:
            return self._load_scalar(offset, k.holds(guards))
        step = offset.lane_step(lane)
        k.has_scattered_lanes |= step != 1
        if step != 1 and (pattern := _pattern(offset, guards, lane)):
            return self._load_pattern(*pattern, lane.width)
        if step is None and not guards and (each := _each_lane(offset, lane)):
            scalars = [self._read(self.address(place)) for place in each]
            return k.pure("pack", self.base.dtype, lane.width, *scalars)
        holds, mask = k.holds(guards), k.mask(lane)
        if holds is not None:
            mask = k.splat(holds, lane.width) if mask is None else holds & mask
        return self._read(self.address(offset.without(lane) if step == 1 else offset), lane, mask)

    def store(self, offset: Index, value: Expr) -> None:
        k, lane = self.base.builder, offset.lane
        if lane is None:
            k.emit("store", value.dtype, 1, self.address(offset), k.first_lane(value))
            return
        adjacent = offset.lane_step(lane) == 1
        k.has_scattered_lanes |= not adjacent
        address = self.address(offset.without(lane) if adjacent else offset)
        masks = [mask] if (mask := k.mask(lane)) else []
        k.emit("store", value.dtype, lane.width, address, k.splat(value, lane.width), *masks)

    def address_bits(self, offset: Index) -> Expr:
        return self.base.builder.pure("bits", DType.I64, 1, self.address(offset))

    def prefetch(self, offset: Index) -> None:
        """Starts to bring the first lane's line into the cache. Any address is safe."""
        lane = offset.lane
        if lane is None or offset.lane_step(lane) == 1:
            address = self.address_bits(offset.without(lane) if lane else offset)
            self.base.builder.emit("prefetch", DType.I64, 1, address)

    def address(self, offset: Integer) -> Expr:
        """The constant part is added last, where it becomes the instruction's displacement."""
        k, offset, address = self.base.builder, Index.of(offset), self.base
        for part in (Index(offset.terms), Index.of(offset.constant)):
            if part.terms or part.constant:
                amount = k.value(part)
                lanes = max(address.lanes, amount.lanes)
                address = k.pure("address", address.dtype, lanes, address, amount)
        return address

    def _read(self, address: Expr, lane: Lane | None = None, mask: Expr | None = None) -> Expr:
        k = self.base.builder
        make = k.speculative if self.constant else k.emit
        return make(
            "load", address.dtype, lane.width if lane else 1, address, *filter(None, [mask])
        )

    def _load_scalar(self, offset: Index, holds: Expr | None) -> Expr:
        k = self.base.builder
        if holds is None:
            return self._read(self.address(offset))
        if holds.lanes > 1:
            # The lanes share an element but not the condition, which only a mask can express.
            spread = k.splat(k.value(offset), holds.lanes)
            address = k.pure("address", self.base.dtype, holds.lanes, self.base, spread)
            return self._read(address, Lane(holds.lanes, Index.of(holds.lanes)), holds)
        return self._read(self.address(k.index(k.select(holds, k.value(offset), 0))))

    def _load_pattern(self, first: Index, places: Mapping[int, int], width: int) -> Expr:
        """Lanes at known distances. Either way beats the gather instruction on most processors."""
        k, windows = self.base.builder, list[list[int]]()
        for place in sorted(set(places.values())):
            if not windows or place >= windows[-1][0] + width:
                windows.append([])
            windows[-1].append(place)
        result = k.constant(0, self.base.dtype, width)
        if 3 * len(windows) > len(places) > 0:
            parts = [places.get(lane, windows[0][0]) for lane in range(max(places) + 1)]
            scalars = [self._read(self.address(first + place)) for place in parts]
            return k.pure("pack", self.base.dtype, width, *scalars)
        for window in windows:
            span = Lane(width, Index.of(window[-1] - window[0] + 1))
            piece = self._read(self.address(first + window[0]), span, k.mask(span))
            picks = [
                places[n] - window[0] + width if places.get(n) in window else n
                for n in range(width)
            ]
            result = k.shuffle(result, piece, picks)
        return result


def _each_lane(offset: Index, lane: Lane) -> list[Index] | None:
    """Each lane's offset, if they are a symbolic extent apart and their number is known."""
    step = offset.coefficients().get(lane, 0)
    first = offset - Index.of(lane) * step
    if lane in first.leaves() or lane.active.terms:
        return None
    return [first + number * step for number in range(min(lane.active.constant, lane.width))]


def _bears_on(guard: Index, variables: set[Atom]) -> bool:
    """One on the extents alone may say that a constant position lies outside."""
    leaves = guard.leaves()
    return not variables.isdisjoint(leaves) or all(type(leaf) is Scaled for leaf in leaves)


def _pattern(offset: Index, guards: Guards, lane: Lane) -> tuple[Index, dict[int, int]] | None:
    """A shared offset, and each wanted lane's distance from it, if no guard needs a variable."""
    split = offset.by_lane(lane)
    if split is None:
        return None
    places = dict(enumerate(split[1]))
    for guard in guards:
        parts = guard.by_lane(lane)
        if parts is None or parts[0].terms:
            return None
        places = {n: place for n, place in places.items() if parts[0].constant + parts[1][n] >= 0}
    return split[0], places
