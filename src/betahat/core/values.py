"""Parameters by name, laid over one flat vector."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Index = NDArray[np.intp]


class Layout:
    """The names and shapes of some parameters, and where each lies in the vector."""

    def __init__(self, names: Iterable[str], shapes: Iterable[tuple[int, ...]] = ()) -> None:
        self.names = tuple(names)
        self.shapes = tuple(shapes) or ((),) * len(self.names)
        #: A position for a scalar, and a slice for an array.
        self.places: dict[str, int | slice] = {}
        self.size = 0
        for name, shape in zip(self.names, self.shapes, strict=True):
            start, self.size = self.size, self.size + math.prod(shape)
            self.places[name] = slice(start, self.size) if shape else start

    @property
    def labels(self) -> list[str]:
        """A name for each element of the vector, such as "k" or "a[2]"."""
        return [
            f"{name}[{', '.join(map(str, index))}]" if shape else name
            for name, shape in zip(self.names, self.shapes, strict=True)
            for index in np.ndindex(shape)
        ]


class Values(Mapping[str, Any]):
    """A read-only number, or array, for each parameter. `np.asarray` gives the vector in order."""

    __slots__ = ("_vector", "layout")

    def __init__(self, layout: Layout, vector: Array) -> None:
        self.layout, self._vector = layout, vector

    def __getitem__(self, name: str) -> Any:
        place = self.layout.places.get(name)
        if place is None:
            if name in (labels := self.layout.labels):  # one element, such as "a[2]"
                return self._vector.item(labels.index(name))
            raise KeyError(f"{name!r} is not one of the parameters {list(self)}")
        if isinstance(place, int):
            return self._vector.item(place)
        return self._vector[place].reshape(self.layout.shapes[self.layout.names.index(name)]).copy()

    def __iter__(self) -> Iterator[str]:
        return iter(self.layout.names)

    def __len__(self) -> int:
        return len(self.layout.names)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._vector, dtype=dtype)

    def __repr__(self) -> str:
        return repr(dict(self))
