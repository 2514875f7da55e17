"""A stand-in for a number or an array that records what is done to it.

The tracer knows only how to record a step. What NumPy's ufuncs and functions mean in steps is
entered in the two tables below by `ufuncs`, `arrays` and `shapes`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any

import numpy as np

from betahat.compiler.elementwise import OPERATIONS
from betahat.compiler.tape import NUMBER, Step, Tape

Shape = tuple[int, ...]

#: Ufuncs that are more than one step, by name; and all other functions, by identity.
UFUNCS: dict[str, Callable[..., Any]] = {}
FUNCTIONS: dict[Any, Callable[..., Any]] = {}

_new = object.__new__
_REAL = frozenset({float, int, np.float64})
#: An array up to this size that NumPy asks for is given element by element, as `a.dot(b)` needs.
_FEW_ELEMENTS = 16
_ARITHMETIC = frozenset({"add", "subtract", "multiply", "divide"})


def _arithmetic(op: str, *, reflected: bool = False) -> Callable[[Tracer, Any], Any]:
    """Return an operator method. It is `apply`, with a short cut for the usual operands."""

    def method(self: Tracer, other: Any) -> Any:
        tape, shape, kind = self.tape, self.shape, type(other)
        steps = tape.steps
        if kind is Tracer and other.tape is tape and (not shape or other.shape in ((), shape)):
            index, shape = other.index, shape or other.shape
        elif kind in _REAL:
            index = len(steps)
            steps.append(NUMBER)
            tape.numbers.append(other)
        elif kind is np.ndarray and other.dtype is _DOUBLE and shape in ((), other.shape):
            index, shape = tape.column(other), other.shape
        else:
            return apply(op, other, self) if reflected else apply(op, self, other)
        step = (op, index, self.index) if reflected else (op, self.index, index)
        return _recorded(tape, step, shape)

    return method


def _recorded(tape: Tape, step: Step, shape: Shape) -> Tracer:
    """Return `Tracer(tape, tape.record(step), shape)` in half the time, for small fits."""
    tracer, steps = _new(Tracer), tape.steps
    tracer.tape, tracer.index, tracer.shape = tape, len(steps), shape
    if tracer.index > tape.limit:
        tape.record(step)  # which refuses
    steps.append(step)
    return tracer


def _calling(function: Any, *, reflected: bool = False) -> Callable[..., Any]:
    """Return a method that passes the tracer to a NumPy function."""
    if reflected:
        return lambda self, other: function(other, self)
    return lambda self, *args, **options: function(self, *args, **options)


def _in_place(function: Callable[[Any, Any], Any]) -> Callable[[Tracer, Any], Any]:
    def method(self: Tracer, other: Any) -> Any:
        return self.overwrite(function(self, other)) if self.shape else function(self, other)

    return method


def _refusing(construct: str) -> Callable[..., Any]:
    def method(self: Tracer, *args: object) -> Any:
        raise self.tape.refuse(construct)

    return method


class Tracer:
    """The value of step number `index` of a tape. Arrays of one element are stored as scalars."""

    __slots__ = ("index", "shape", "tape")
    __pandas_priority__ = 5000  # a Series then leaves `series * tracer` to us
    __hash__ = None  # type: ignore[assignment]
    dtype: np.dtype[Any] = np.dtype(np.float64)

    def __init__(self, tape: Tape, index: int, shape: Shape = ()) -> None:
        self.tape, self.index, self.shape = tape, index, shape

    def __repr__(self) -> str:
        return f"<traced value of shape {self.shape}>"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def overwrite(self, value: Any) -> Tracer:
        """Change this array in place. Its views do not follow, so a trace with any is doubtful."""
        self.index = operand(self.tape, value, self.shape, exactly=True)
        self.tape.doubtful |= self.tape.has_views
        return self

    def __bool__(self) -> bool:
        if self.size != 1:
            raise self.tape.refuse("`if` on an array")
        return self.tape.choose(self.index)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a scalar")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        step = self.tape.steps[self.index]
        if step[0] == "parameters" and len(self.shape) == 1:  # as in `x, y = vector`
            return map(Tracer, repeat(self.tape), range(step[2], step[2] + self.shape[0]))
        return iter([self[i] for i in range(len(self))])

    def __getitem__(self, key: Any) -> Any:
        return FUNCTIONS[operator.getitem](self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        FUNCTIONS[operator.setitem](self, key, value)

    def __pow__(self, other: Any) -> Any:
        if type(other) is int and other == 2:
            return _recorded(self.tape, ("square", self.index), self.shape)
        return UFUNCS["power"](self, other)

    def __neg__(self) -> Tracer:
        return _recorded(self.tape, ("negative", self.index), self.shape)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if options or method != "__call__":
            return FUNCTIONS[np.ufunc](self.tape, ufunc, method, *args, **options)
        if name in _ARITHMETIC:
            left, right = args
            return _METHODS[name][0](self, right) if left is self else _METHODS[name][1](self, left)
        if name in UFUNCS:
            return UFUNCS[name](*args)
        if name not in OPERATIONS:
            raise self.tape.refuse(f"{name}()")
        if len(args) == 1:
            return _recorded(self.tape, (name, self.index), self.shape)
        return apply(name, *args)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        if function not in FUNCTIONS:
            raise self.tape.refuse(f"{function.__module__}.{function.__name__}()")
        return FUNCTIONS[function](*args, **options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        """np.array() must return an ndarray, so it gets one of objects, which `operand` undoes."""
        if dtype is not None and dtype != np.dtype(object):
            raise self.tape.refuse("conversion to an array of floats")
        if self.tape.steps[self.index][0] == "parameters" or 1 < self.size <= _FEW_ELEMENTS:
            scalars = np.fromiter(self.reshape(-1), object)
            return scalars.reshape(self.shape)
        self.tape.doubtful |= bool(self.shape)  # the box hides the shape
        box = np.empty((), object)
        box[()] = self
        return box

    def __getattr__(self, name: str) -> Any:
        """Give ndarray's methods, and those that NumPy seeks on objects, such as `exp`."""
        function = getattr(np, _METHOD_ALIASES.get(name, name), None) if name[0] != "_" else None
        if function is None or not (isinstance(function, np.ufunc) or function in FUNCTIONS):
            raise AttributeError(f"a traced value has no attribute {name!r}")
        if name in ("T", "real", "imag"):
            return function(self)
        return lambda *args, **options: function(self, *args, **options)

    def reshape(self, *shape: Any) -> Any:
        return FUNCTIONS[np.reshape](self, shape[0] if len(shape) == 1 else shape)

    def astype(self, dtype: Any) -> Tracer:
        if np.dtype(dtype) != _DOUBLE and self.dtype != bool:
            raise self.tape.refuse(f"astype({np.dtype(dtype)})")
        return (Truth if np.dtype(dtype) == bool else Tracer)(self.tape, self.index, self.shape)

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", reflected=True)
    __sub__, __rsub__ = _arithmetic("subtract"), _arithmetic("subtract", reflected=True)
    __mul__, __rmul__ = _arithmetic("multiply"), _arithmetic("multiply", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("divide"), _arithmetic("divide", reflected=True)
    __iadd__, __isub__ = _in_place(operator.add), _in_place(operator.sub)
    __imul__, __itruediv__ = _in_place(operator.mul), _in_place(operator.truediv)
    __ipow__, __rpow__ = _in_place(operator.pow), _calling(np.power, reflected=True)
    __mod__, __rmod__ = _calling(np.remainder), _calling(np.remainder, reflected=True)
    __floordiv__ = _calling(np.floor_divide)
    __rfloordiv__ = _calling(np.floor_divide, reflected=True)
    __matmul__, __rmatmul__ = _calling(np.matmul), _calling(np.matmul, reflected=True)
    __abs__, __pos__ = _calling(np.absolute), _calling(np.positive)
    __lt__, __le__ = _calling(np.less), _calling(np.less_equal)
    __gt__, __ge__ = _calling(np.greater), _calling(np.greater_equal)
    __eq__, __ne__ = _calling(np.equal), _calling(np.not_equal)
    __float__ = __complex__ = _refusing("conversion to a plain number (as by float() or `math`)")
    __int__ = __index__ = __round__ = _refusing("conversion to an integer")


class Truth(Tracer):
    """A traced boolean, held as 0 or 1."""

    __slots__ = ()
    dtype = np.dtype(bool)
    __and__ = __rand__ = _calling(np.logical_and)
    __or__ = __ror__ = _calling(np.logical_or)
    __xor__ = __rxor__ = _calling(np.logical_xor)
    __invert__ = _calling(np.logical_not)

    def __add__(self, other: Any) -> Any:
        """NumPy adds booleans by `or`, but counts Python's, so only a check can tell."""
        self.tape.doubtful |= getattr(other, "dtype", None) == self.dtype
        return super().__add__(other)


_DOUBLE = Tracer.dtype
_KNOWN_REAL = _REAL | {Tracer, Truth}
_METHOD_ALIASES = {"T": "transpose", "flatten": "ravel"}
_METHODS = {op: (_arithmetic(op), _arithmetic(op, reflected=True)) for op in _ARITHMETIC}


def tape_of(*values: Any) -> Tape:
    """Return the tape of the first traced value."""
    for value in values:
        if isinstance(value, Tracer):
            return value.tape
    raise TypeError("no value is traced")


def lift(value: Any) -> Any:
    """Return a traced value or a plain array. A list or array that holds tracers is joined."""
    if type(value) in _KNOWN_REAL:
        return value
    if isinstance(value, (list, tuple)):
        return FUNCTIONS[list](list(map(lift, value)))
    if isinstance(value, Tracer) or hasattr(value, "traced_parts"):
        return value
    array = np.asanyarray(value)
    return lift(array.tolist()) if array.dtype == object else value


def shape_of(value: Any) -> Shape:
    """Return the shape of a traced or plain value."""
    if type(value) in _REAL:
        return ()
    return value.shape if hasattr(value, "shape") else np.shape(value)  # type: ignore[no-any-return]


def operand(tape: Tape, value: Any, shape: Shape, *, exactly: bool = False) -> int:
    """Return the step for `value` broadcast to `shape`. A scalar stays one, unless `exactly`."""
    if type(value) is Tracer and value.shape == shape and value.tape is tape:
        return value.index
    if type(value) in _REAL and not exactly:
        return tape.number(value)
    value = lift(value)
    own = shape_of(value)
    if own != shape and (exactly or math.prod(own) > 1):
        value = np.broadcast_to(value, shape)
    if isinstance(value, Tracer):
        if value.tape is not tape:
            raise tape.refuse("a value kept from an earlier call")
        return value.index
    if type(value) is np.ndarray and value.dtype is _DOUBLE:
        return tape.column(value)
    if np.iscomplexobj(value):
        raise tape.refuse("this use of complex numbers")
    # A Series aligns on its index and a masked array hides cells, which a column does not.
    tape.doubtful |= bool(own) and type(value) is not np.ndarray
    return tape.column(np.asarray(value, dtype=np.float64))


def apply(op: str, *values: Any, kind: type[Tracer] = Tracer) -> Any:
    """Record an elementwise operation, with NumPy's broadcasting."""
    values = tuple(map(lift, values))
    if any(type(value) not in _KNOWN_REAL and np.iscomplexobj(value) for value in values):
        return FUNCTIONS[complex](op, *values)
    tape = tape_of(*values)
    shapes = {shape_of(value) for value in values} - {()}
    shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
    return kind(tape, tape.record((op, *[operand(tape, value, shape) for value in values])), shape)


def structure(tape: Tape, op: str, shape: Shape, *steps: int) -> Tracer:
    """Record an operation whose shape does not follow from those of its arguments."""
    return Tracer(tape, tape.record((op, tape.extent(math.prod(shape)), *steps)), shape)
