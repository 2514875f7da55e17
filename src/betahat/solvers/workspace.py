"""A solver's state: named numbers and arrays in one block of memory.

A subclass declares its fields as annotations. Python and kernels then read and write the same
fields by the same names, and the whole state costs one allocation and passes as one pointer.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, ClassVar, Self, get_type_hints

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.np.arrayobj import populate_array

from betahat.core.values import Array

#: The shape of each kind of array field follows from the size p: a length (a, b) means a p + b.
Length = tuple[int, int]
Vector = Annotated[Array, (1, 0)]
Row = Annotated[Array, (1, 1)]
Matrix = Annotated[Array, (1, 1), (1, 1)]

_INTEGER = ir.IntType(64)
_SCALARS = {float: types.float64, int: types.int64, bool: types.boolean}


class Workspace:
    """Fields laid over `memory`. The first is the size, and every one starts at zero."""

    size: int
    _cells: ClassVar[tuple[int, int, int]]  # memory needed, as a polynomial in the size

    def __init__(self, memory: Array) -> None:
        self.memory, self._scalars = memory, memory.data

    @classmethod
    def of_size(cls, size: int) -> Self:
        """Return a new workspace for this many unknowns."""
        constant, linear, quadratic = cls._cells
        workspace = cls(np.zeros(constant + size * (linear + size * quadratic)))
        workspace._scalars[0] = size
        return workspace

    def __init_subclass__(cls) -> None:
        hints = get_type_hints(cls, include_extras=True)
        fields = {name: hint for name, hint in hints.items() if name[0] != "_"}
        kind = _WorkspaceType(cls.__name__)
        cls._numba_type_ = kind  # type: ignore[attr-defined]
        typed, offset = {}, np.zeros(3, int)
        for name in sorted(fields, key=lambda name: fields[name] not in _SCALARS):
            hint, start = fields[name], offset.tolist()
            if hint in _SCALARS:
                typed[name] = _add_scalar(cls, kind, name, hint, start[0])
                offset[0] += 1
            else:
                typed[name] = _add_array(cls, kind, name, hint.__metadata__, start)
                (a, b), (c, d) = (*hint.__metadata__, (0, 1))[:2]
                offset += (b * d, a * d + b * c, a * c)
        cls._cells = tuple(offset.tolist())
        _teach_numba(cls, kind, typed)


class _ArrayField:
    """Makes a view of the memory on first use, and leaves it on the workspace."""

    def __init__(self, name: str, lengths: list[Length], start: list[int]) -> None:
        self._name = name

        @cache
        def place(size: float) -> tuple[slice, list[int]]:
            p = int(size)
            first, shape = start[0] + p * (start[1] + p * start[2]), [a * p + b for a, b in lengths]
            return slice(first, first + math.prod(shape)), shape

        self._place = place

    def __get__(self, workspace: Any, _: type) -> Any:
        cells, shape = self._place(workspace._scalars[0])
        view = workspace.memory[cells]
        view = workspace.__dict__[self._name] = view.reshape(shape) if len(shape) > 1 else view
        return view


class _WorkspaceType(types.Type):  # type: ignore[misc]
    """To Numba, a workspace is the address of its memory and its size."""


@extending.register_model(_WorkspaceType)
class _WorkspaceModel(extending.models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        members = [("data", types.CPointer(types.float64)), ("size", types.int64)]
        super().__init__(manager, kind, members)


def _cell(builder: Any, workspace: Any, index: Any) -> Any:
    return builder.gep(builder.extract_value(workspace, 0), [index])


def _add_scalar(cls: type, kind: Any, name: str, python_type: type, index: int) -> Any:
    """Define a number. It is held as a double, whatever its type."""
    numba_type = _SCALARS[python_type]

    def write(self: Any, value: float) -> None:
        self._scalars[index] = value

    def read(self: Any) -> Any:
        return python_type(self._scalars[index])

    setattr(cls, name, property(read, write))

    def load(context: Any, builder: Any, _: Any, workspace: Any) -> Any:
        stored = builder.load(_cell(builder, workspace, _INTEGER(index)))
        return context.cast(builder, stored, types.float64, numba_type)

    def store(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = context.cast(builder, args[1], signature.args[1], types.float64)
        builder.store(value, _cell(builder, args[0], _INTEGER(index)))

    extending.lower_getattr(kind, name)(load)
    extending.lower_setattr(kind, name)(store)
    return numba_type


def _add_array(cls: type, kind: Any, name: str, lengths: list[Length], start: list[int]) -> Any:
    """Define an array, which begins at a cell that is a polynomial in the size."""
    numba_type = types.Array(types.float64, len(lengths), "C")

    setattr(cls, name, _ArrayField(name, lengths, start))

    def load(context: Any, builder: Any, _: Any, workspace: Any) -> Any:
        p = builder.extract_value(workspace, 1)

        def affine(slope: Any, intercept: int) -> Any:
            return builder.add(builder.mul(slope, p), _INTEGER(intercept))

        shape, cell = [affine(_INTEGER(a), b) for a, b in lengths], _INTEGER(8)
        array = context.make_array(numba_type)(context, builder)
        data = _cell(builder, workspace, affine(affine(_INTEGER(start[2]), start[1]), start[0]))
        strides = [*(builder.mul(length, cell) for length in shape[1:]), cell]
        populate_array(array, data=data, shape=shape, strides=strides, itemsize=cell, meminfo=None)
        return array._getvalue()

    extending.lower_getattr(kind, name)(load)
    return numba_type


def _teach_numba(cls: type, kind: Any, fields: dict[str, Any]) -> None:
    """Type the fields, and let a kernel take a workspace from Python or lay one over an array."""

    @extending.infer_getattr
    class Fields(AttributeTemplate):  # type: ignore[misc]
        key = kind

        def generic_resolve(self, _: Any, name: str) -> Any:
            return fields.get(name)

    def over(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        return _at(builder, data)

    def typer(_: Any) -> Callable[[Any], Any]:
        return lambda memory: kind

    extending.type_callable(cls)(typer)
    extending.lower_builtin(cls, types.Array)(over)


def _at(builder: Any, data: Any) -> Any:
    size = builder.fptosi(builder.load(data), _INTEGER)
    return cgutils.make_anonymous_struct(builder, [data, size])


@extending.unbox(_WorkspaceType)  # type: ignore[untyped-decorator]
def _unbox(kind: Any, workspace: Any, boxing: Any) -> Any:
    memory = boxing.pyapi.object_getattr_string(workspace, "memory")
    array = boxing.unbox(types.float64[::1], memory)
    boxing.pyapi.decref(memory)  # the workspace keeps it alive
    if boxing.context.enable_nrt:
        boxing.context.nrt.decref(boxing.builder, types.float64[::1], array.value)
    view = boxing.context.make_array(types.float64[::1])(
        boxing.context, boxing.builder, array.value
    )
    return extending.NativeValue(_at(boxing.builder, view.data), is_error=array.is_error)
