"""Tensors that look at part of another, so that a write to either shows in both.

Values never change, so a view remembers how it was made. It is made again when its root has
changed, and a write to it gives the root a new value.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, Value
from gradloom.compiler.ir.dims import Sizes
from gradloom.frontends.common.tracing.eager.recorder import at_once
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.trace import building, current_frame, eagerly


@dataclass(frozen=True)
class Lens:
    get: Callable[[Value], Value]
    writes: Callable[[], bool]
    """Whether a write to the part changes the whole. It is asked only when that matters."""
    follows: Callable[[], bool]
    """Whether a change to the whole shows in the part."""
    put: Callable[[Value, Value], Value] | None = None
    """From the whole and a new part, the new whole. There is a slower way without it."""
    may_copy: bool = False
    """Whether it copies where strides cannot express it, as a reshape does."""
    at_sizes: Callable[[Sizes], Lens] | None = None
    """If it holds symbolic extents, makes the lens that has numbers in their place."""


class _Chain(NamedTuple):
    lens: Lens
    before: _Chain | None


class ViewLink:
    def __init__(self, root: Any, chain: _Chain) -> None:
        self.root, self._chain, self._epoch = root, chain, root._epoch
        self.stamp: Any = None
        """What the root held when the view's tensor last got its value."""

    @staticmethod
    def onto(parent: Any, chain: _Chain | Lens) -> ViewLink:
        """Of a view, this looks at the same root."""
        chain = chain if isinstance(chain, _Chain) else _Chain(chain, None)
        outer: ViewLink | None = parent._view
        if outer is None or not outer.is_of_present_memory:
            return ViewLink(parent, chain)
        return ViewLink(outer.root, _extended(outer._chain, _lenses(chain)))

    def pattern(self) -> Callable[[Any], ViewLink]:
        """Makes the same view of another tensor."""
        return partial(ViewLink.onto, chain=self._chain)

    def put_in(self, sizes: Sizes) -> None:
        """For a view that leaves its trace."""
        self._chain = _at_sizes(self._chain, sizes)

    def origin(self, candidates: Iterable[Any]) -> tuple[Any, Callable[[Any], ViewLink]]:
        """The nearest of these views that this was made from, or else the root, and how."""
        links = {id(x._view._chain): x for x in candidates if x._view and x._view.root is self.root}
        chain, lenses = self._chain, [self._chain.lens]
        while chain.before and id(chain.before) not in links:
            chain = chain.before
            lenses.insert(0, chain.lens)
        source = links[id(chain.before)] if chain.before else self.root
        return source, partial(ViewLink.onto, chain=_extended(None, lenses))

    @property
    def is_of_present_memory(self) -> bool:
        return bool(self._epoch == self.root._epoch)

    def writes_root(self) -> bool:
        return self._is_alias() and all(lens.writes() for lens in self._lenses)

    def follows_root(self) -> bool:
        return all(lens.follows() for lens in self._lenses) and self._is_alias()

    def _is_alias(self) -> bool:
        if not self.is_of_present_memory:
            return False
        is_copy = any(lens.may_copy for lens in self._lenses) and self.positions is None
        if is_copy and (frame := current_frame()):
            frame.trace.outer.note_use_of_root(self.root)
        return not is_copy

    def of(self, root: Value) -> Value:
        for lens in self._lenses:
            root = lens.get(root)
        return root

    def put(self, root: Value, new: Value) -> Value:
        lenses = self._lenses
        if not all(lens.put for lens in lenses):
            return self._scattered(root, new)
        wholes = [root]
        for lens in lenses[:-1]:
            wholes.append(lens.get(wholes[-1]))
        for lens, whole in zip(lenses[::-1], wholes[::-1], strict=True):
            assert lens.put
            new = lens.put(whole, new)
        return new

    @property
    def _lenses(self) -> list[Lens]:
        return _lenses(self._chain)

    @cached_property
    def positions(self) -> Array | None:
        """Where each element lies in the root. None if a step was a copy after all."""
        whole = self.root._type
        positions: Any = Known(np.arange(whole.size).reshape(whole.shape))
        frame, chain = current_frame(), self._chain
        if frame and any(lens.at_sizes for lens in self._lenses):
            chain = _at_sizes(chain, frame.trace.symbols.pin_all())
        with eagerly(), at_once():
            for lens in _lenses(chain):
                before, positions = positions, lens.get(positions)
                if lens.may_copy and not np.may_share_memory(before.array, positions.array):
                    return None
        array: Array = positions.array
        return array

    def _scattered(self, root: Value, new: Value) -> Value:
        assert self.positions is not None
        source = np.full(root.type.size, -1)
        source[self.positions.ravel()] = np.arange(new.type.size)
        with building():
            if np.array_equal(source, np.arange(new.type.size)):
                return ops.reshape(new, root.shape)
            source = source.reshape(root.shape)
            placed = ops.Gather()(ops.reshape(new, (new.type.size,)), Known(source))
            return ops.select(Known(source >= 0), placed, root)


def _at_sizes(chain: _Chain, sizes: Sizes) -> _Chain:
    """The links before the first that changes stay the same objects, which `origin` goes by."""
    links: list[_Chain] = [chain]
    while links[0].before:
        links.insert(0, links[0].before)
    first = next((n for n, link in enumerate(links) if link.lens.at_sizes), None)
    if first is None:
        return chain
    lenses = [x.at_sizes(sizes) if x.at_sizes else x for x, _ in links[first:]]
    return _extended(links[first].before, lenses)


def _extended(chain: _Chain | None, lenses: list[Lens]) -> _Chain:
    for lens in lenses:
        chain = _Chain(lens, chain)
    assert chain
    return chain


def _lenses(chain: _Chain | None) -> list[Lens]:
    lenses = []
    while chain:
        lenses.append(chain.lens)
        chain = chain.before
    return lenses[::-1]
