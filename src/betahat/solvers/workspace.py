"""A solver's state: named numbers and arrays in one block of memory.

A subclass declares its fields as annotations. Python and kernels then read and write the same
fields by the same names, and the whole state costs one allocation and passes as one pointer.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, get_type_hints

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

_INTEGER, _DATA = ir.IntType(64), ir.DoubleType().as_pointer()
_SCALARS = {
    float: (types.float64, ctypes.c_double),
    int: (types.int64, ctypes.c_int64),
    bool: (types.boolean, ctypes.c_bool),
}


if TYPE_CHECKING:
    from _ctypes import _UnionType
else:
    _UnionType = type(ctypes.Union)


class _Declaration(_UnionType):
    """Lays out the annotated fields of a class: the size, a cell for each number, the arrays."""

    def __init__(cls: Any, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> None:
        super().__init__(name, bases, namespace)
        if ctypes.Union in bases:
            return
        hints = get_type_hints(cls, include_extras=True)
        fields = {name: hint for name, hint in hints.items() if name not in _BUILT_IN}
        scalars = {name: _SCALARS[hint] for name, hint in fields.items() if hint in _SCALARS}
        members = [("_size", ctypes.c_double)] + [
            member
            for name, (_, c_type) in scalars.items()
            for member in ((name, c_type), (f"_align_{name}", ctypes.c_double * 0))
        ]
        cls._anonymous_ = ["_numbers"]
        cls._fields_ = [("_numbers", type(name, (ctypes.Structure,), {"_fields_": members}))]
        kind = cls._numba_type_ = _WorkspaceType(name)
        typed = {"size": types.int64}
        for cell, (name, (numba_type, _)) in enumerate(scalars.items(), 1):
            typed[name] = _add_scalar(kind, name, numba_type, cell)
        offset = np.array([len(typed), 0, 0])
        for name in (name for name in fields if name not in scalars):
            lengths = fields[name].__metadata__
            typed[name] = _add_array(cls, kind, name, lengths, offset.tolist())
            (a, b), (c, d) = (*lengths, (0, 1))[:2]
            offset += (b * d, a * d + b * c, a * c)
        cls._cells = tuple(offset.tolist())
        _teach_numba(cls, kind, typed)


class Workspace(ctypes.Union, metaclass=_Declaration):
    """Fields laid over `memory`, whose first cell is the size. The others start at zero.

    Through ctypes, Python reaches the numbers quickly. Their structure is wrapped in a union
    because Numba hashes an argument's buffer format on every call, and a union's is one letter.
    """

    memory: Array
    _cells: ClassVar[tuple[int, int, int]]  # memory needed, as a polynomial in the size

    if TYPE_CHECKING:

        def __init__(self, memory: Array) -> None:
            """In a kernel, lay the fields over an array."""

    @classmethod
    def of_size(cls, size: int) -> Self:
        """Return a new workspace for this many unknowns."""
        constant, linear, quadratic = cls._cells
        memory = np.zeros(constant + size * (linear + size * quadratic))
        workspace: Self = cls.from_buffer(memory)  # type: ignore[arg-type, unused-ignore]
        workspace.memory, workspace._size = memory, size
        return workspace

    @property
    def size(self) -> int:
        return int(self._size)


_BUILT_IN = Workspace.__annotations__


class _ArrayField:
    """Makes a view of the memory on first use, and leaves it on the workspace."""

    def __init__(self, name: str, lengths: list[Length], start: list[int]) -> None:
        self._name = name

        @cache
        def place(size: float) -> tuple[slice, list[int] | None]:
            p = int(size)
            first, shape = start[0] + p * (start[1] + p * start[2]), [a * p + b for a, b in lengths]
            return slice(first, first + math.prod(shape)), shape if len(shape) > 1 else None

        self._place = place

    def __get__(self, workspace: Any, _: type) -> Any:
        cells, shape = self._place(workspace._size)
        view = workspace.memory[cells]
        view = workspace.__dict__[self._name] = view.reshape(shape) if shape else view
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


def _add_scalar(kind: Any, name: str, numba_type: Any, index: int) -> Any:
    """Define a number, which has a cell to itself."""

    def pointer(context: Any, builder: Any, workspace: Any) -> Any:
        cell = _cell(builder, workspace, _INTEGER(index))
        return builder.bitcast(cell, context.get_data_type(numba_type).as_pointer())

    def load(context: Any, builder: Any, _: Any, workspace: Any) -> Any:
        return context.unpack_value(builder, numba_type, pointer(context, builder, workspace))

    def store(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = context.cast(builder, args[1], signature.args[1], numba_type)
        context.pack_value(builder, numba_type, value, pointer(context, builder, args[0]))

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

    extending.typeof_impl.register(cls)(lambda *_: kind)
    extending.lower_getattr(kind, "size")(lambda _, builder, __, s: builder.extract_value(s, 1))
    extending.type_callable(cls)(typer)
    extending.lower_builtin(cls, types.Array)(over)


def _at(builder: Any, data: Any) -> Any:
    size = builder.fptosi(builder.load(data), _INTEGER)
    return cgutils.make_anonymous_struct(builder, [data, size])


@extending.unbox(_WorkspaceType)  # type: ignore[untyped-decorator]
def _unbox(kind: Any, workspace: Any, boxing: Any) -> Any:
    buffer = boxing.pyapi.alloca_buffer()
    failed = cgutils.is_not_null(boxing.builder, boxing.pyapi.get_buffer(workspace, buffer))
    # The address is the first member of a Py_buffer. The caller keeps the workspace alive.
    data = boxing.builder.load(boxing.builder.bitcast(buffer, _DATA.as_pointer()))
    boxing.pyapi.release_buffer(buffer)
    return extending.NativeValue(_at(boxing.builder, data), is_error=failed)
