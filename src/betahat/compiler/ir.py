"""A small builder of LLVM IR in which vector arithmetic reads as Python.

It writes text, which LLVM parses far sooner than llvmlite's own builder can assemble objects.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple


class Type(NamedTuple):
    """An element type ("double", "i64", "i32", "i1" or "ptr") and a number of lanes."""

    element: str
    width: int = 1

    def __str__(self) -> str:
        return self.element if self.width == 1 else f"<{self.width} x {self.element}>"

    def of(self, element: str) -> Type:
        """Return the type with as many lanes of another element."""
        return Type(element, self.width)

    @property
    def suffix(self) -> str:
        """How the names of LLVM's intrinsics spell this type."""
        element = {"double": "f64", "ptr": "p0"}.get(self.element, self.element)
        return element if self.width == 1 else f"v{self.width}{element}"


DOUBLE, INTEGER, POINTER, VOID = Type("double"), Type("i64"), Type("ptr"), Type("void")


def _literal(element: str, number: float) -> str:
    return f"0x{struct.pack('>d', number).hex()}" if element == "double" else str(int(number))


def _elements(element: str, numbers: Sequence[float]) -> str:
    return ", ".join(f"{element} {_literal(element, number)}" for number in numbers)


def _operator(real: str, integer: str, *, reflected: bool = False) -> Callable[..., Value]:
    def method(self: Value, other: Value | float) -> Value:
        left, right = (self.like(other), self) if reflected else (self, self.like(other))
        opcode = real if self.type.element == "double" else integer
        result = self.type.of("i1") if "cmp" in opcode else self.type
        return self.function.pure(result, f"{opcode} {left}, {right.name}")

    return method


class Value:
    """A register or a constant. Python numbers beside it take its type."""

    __slots__ = ("function", "name", "type")

    def __init__(self, function: Function, kind: Type, name: str) -> None:
        self.function, self.type, self.name = function, kind, name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, other: Value | float) -> Value:
        """Return a number as a constant of this type, or a scalar repeated in every lane."""
        if isinstance(other, Value):
            return other.splat(self.type.width)
        return self.function.constant(self.type, other)

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__ = _operator("fsub", "sub")
    __rsub__ = _operator("fsub", "sub", reflected=True)
    __truediv__ = _operator("fdiv", "sdiv")
    __rtruediv__ = _operator("fdiv", "sdiv", reflected=True)
    __and__ = _operator("", "and")
    __or__ = _operator("", "or")
    __xor__ = _operator("", "xor")
    __lshift__ = _operator("", "shl")
    __rshift__ = _operator("", "ashr")
    __lt__ = _operator("fcmp olt", "icmp slt")
    __le__ = _operator("fcmp ole", "icmp sle")
    __gt__ = _operator("fcmp ogt", "icmp sgt")
    __ge__ = _operator("fcmp oge", "icmp sge")
    equals = _operator("fcmp oeq", "icmp eq")
    differs = _operator("fcmp une", "icmp ne")

    def __neg__(self) -> Value:
        return self.function.pure(self.type, f"fneg {self}")

    def __abs__(self) -> Value:
        return self.intrinsic("fabs")

    def intrinsic(self, name: str, *others: Value | float) -> Value:
        """Call the LLVM intrinsic whose arguments and result all have this type."""
        args = [self, *map(self.like, others)]
        return self.function.call(self.type, f"llvm.{name}.{self.type.suffix}", *args, pure=True)

    def cast(self, opcode: str, element: str) -> Value:
        """Convert each lane with one of LLVM's conversion instructions."""
        result = self.type.of(element)
        return self.function.pure(result, f"{opcode} {self} to {result}")

    def select(self, chosen: Value | float, otherwise: Value | float) -> Value:
        """Choose between two values, lane by lane, by this condition. Numbers are doubles."""
        model = next((v for v in (chosen, otherwise) if isinstance(v, Value)), None)
        model = model or self.function.constant(self.type.of("double"), 0)
        left, right = model.like(chosen), model.like(otherwise)
        return self.function.pure(left.type, f"select {self}, {left}, {right}")

    def splat(self, width: int) -> Value:
        """Repeat a scalar in each of `width` lanes."""
        if self.type.width == width:
            return self
        wide, pure = Type(self.type.element, width), self.function.pure
        first = pure(wide, f"insertelement {wide} poison, {self}, i64 0")
        return pure(wide, f"shufflevector {first}, {wide} poison, {wide.of('i32')} zeroinitializer")

    def lane(self, index: Value | int) -> Value:
        """Return one lane as a scalar."""
        index = index if isinstance(index, Value) else self.function.constant(INTEGER, index)
        return self.function.pure(Type(self.type.element), f"extractelement {self}, {index}")

    def at(self, index: Value | int) -> Value:
        """Advance this pointer by so many eight-byte cells; by a vector, for a gather."""
        index = index if isinstance(index, Value) else self.function.constant(INTEGER, index)
        return self.function.pure(index.type.of("ptr"), f"getelementptr double, {self}, {index}")

    def load(self, kind: Type = DOUBLE) -> Value:
        """Read from this pointer."""
        return self.function.effect(kind, f"load {kind}, {self}, align 8")

    def load_where(self, mask: Value) -> Value:
        """Read the lanes in `mask`, from one pointer or a vector of them. The others are 1."""
        function, kind = self.function, mask.type.of("double")
        how = "load" if self.type.width == 1 else "gather"
        name = f"llvm.masked.{how}.{kind.suffix}.{self.type.suffix}"
        alignment = function.constant(Type("i32"), 8)
        return function.call(kind, name, self, alignment, mask, function.constant(kind, 1))

    def store(self, value: Value) -> None:
        """Write to this pointer."""
        self.function.effect(VOID, f"store {value}, {self}, align 8")

    def store_where(self, mask: Value, value: Value) -> None:
        """Write the lanes in `mask` to this pointer."""
        name, alignment = f"llvm.masked.store.{value.type.suffix}.p0", Type("i32")
        self.function.call(VOID, name, value, self, self.function.constant(alignment, 8), mask)


class Variable:
    """A value that changes, such as a running sum. LLVM turns it into a register."""

    def __init__(self, initial: Value) -> None:
        self._type = initial.type
        self._cell = initial.function.allocate(initial.type)
        self.set(initial)

    def get(self) -> Value:
        """Return the current value."""
        return self._cell.load(self._type)

    def set(self, value: Value) -> None:
        """Replace the current value."""
        self._cell.store(value)


class Module:
    """Functions, the declarations of what they call, and the names of their constant tables."""

    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}
        self.declarations: dict[str, str] = {}
        self.tables: dict[tuple[float, ...], str] = {}

    def __str__(self) -> str:
        tables = [
            f"{name} = private constant [{len(numbers)} x double] [{_elements('double', numbers)}]"
            for numbers, name in self.tables.items()
        ]
        return "\n".join([*tables, *self.declarations.values(), *map(str, self.functions.values())])

    @property
    def externals(self) -> list[str]:
        """The symbols that must be found in the process before this code can be loaded."""
        return [name for name in self.declarations if not name.startswith("llvm.")]


class Function:
    """One function under construction. A pure instruction asked for twice is written once."""

    def __init__(self, module: Module, name: str, result: Type, *arguments: Type) -> None:
        module.functions[name] = self
        self.module, self.name, self._result = module, name, result
        self._numbers = count()
        self.arguments = [Value(self, kind, self._fresh()) for kind in arguments]
        self._allocations: list[str] = []
        self._lines: list[str] = []
        self._known: dict[str, Value] = {}

    def __str__(self) -> str:
        arguments = ", ".join(map(str, self.arguments))
        head = f"define {self._result} @{self.name}({arguments}) nounwind {{"
        return "\n".join([head, *self._allocations, *self._lines, "}"])

    def _fresh(self) -> str:
        return f"%v{next(self._numbers)}"

    def constant(self, kind: Type, number: float) -> Value:
        """Return `number` in every lane of the given type."""
        text = _literal(kind.element, number)
        return Value(self, kind, text if kind.width == 1 else f"splat ({kind.element} {text})")

    def vector(self, element: str, numbers: Sequence[float]) -> Value:
        """Return a constant with one of the numbers in each lane."""
        return Value(self, Type(element, len(numbers)), f"<{_elements(element, numbers)}>")

    def lane_numbers(self, width: int) -> Value:
        """Return the integer vector 0, 1, ..., width - 1."""
        return self.vector("i64", range(width))

    def table(self, numbers: Sequence[float]) -> Value:
        """Return a pointer to constant doubles."""
        tables, key = self.module.tables, tuple(numbers)
        return Value(self, POINTER, tables.setdefault(key, f"@table{len(tables)}"))

    def allocate(self, kind: Type) -> Value:
        """Return a pointer to room on the stack."""
        cell = Value(self, POINTER, self._fresh())
        self._allocations.append(f"{cell.name} = alloca {kind}")
        return cell

    def effect(self, kind: Type, instruction: str) -> Value:
        """Write an instruction."""
        value = Value(self, kind, self._fresh())
        self._lines.append(instruction if kind == VOID else f"{value.name} = {instruction}")
        return value

    def pure(self, kind: Type, instruction: str) -> Value:
        """Write an instruction that depends only on its operands, unless it is there already."""
        if instruction not in self._known:
            self._known[instruction] = self.effect(kind, instruction)
        return self._known[instruction]

    def call(self, result: Type, name: str, *args: Value, pure: bool = False) -> Value:
        """Call a function of this module, an intrinsic or a symbol of the process."""
        if name not in self.module.functions:
            types = ", ".join(str(arg.type) for arg in args)
            self.module.declarations[name] = f"declare {result} @{name}({types})"
        write = self.pure if pure else self.effect
        return write(result, f"call {result} @{name}({', '.join(map(str, args))})")

    def finish(self, result: Value | None = None) -> None:
        """Return from the function."""
        self._lines.append(f"ret {result or VOID}")

    @contextmanager
    def when(self, condition: Value, *, then_go_to: str | None = None) -> Iterator[None]:
        """Run the instructions written inside only if the scalar `condition` holds."""
        inside, after = self._fresh(), self._fresh()
        self._lines += [f"br {condition}, label {inside}, label {after}", f"{inside[1:]}:"]
        known_outside = dict(self._known)
        yield
        self._known = known_outside
        self._lines += [f"br label {then_go_to or after}", f"{after[1:]}:"]

    @contextmanager
    def repeat_while(self, condition: Callable[[], Value]) -> Iterator[None]:
        """Repeat the instructions written inside while `condition` holds."""
        top = self._fresh()
        self._lines += [f"br label {top}", f"{top[1:]}:"]
        with self.when(condition(), then_go_to=top):
            yield

    @contextmanager
    def loop(self, stop: Value, step: int = 1) -> Iterator[Value]:
        """Repeat the instructions written inside for each index in range(0, stop, step)."""
        counter = Variable(stop.like(0))
        with self.repeat_while(lambda: counter.get() < stop):
            index = counter.get()
            yield index
            counter.set(index + step)
