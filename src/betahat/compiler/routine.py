"""Machine code for a traced function and its derivatives, made by LLVM and cached by structure."""

from __future__ import annotations

import os
import struct
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, lru_cache

import llvmlite.binding as llvm

from betahat.compiler import entries, externals
from betahat.compiler.adjoints import gradient, hessian
from betahat.compiler.derivatives import PARAMETER_LEAVES, jacobian
from betahat.compiler.emitter import PADDING, Emitter, Signature
from betahat.compiler.factoring import total
from betahat.compiler.graph import Node, ancestry
from betahat.compiler.ir import Module
from betahat.compiler.partials import STEPWISE
from betahat.compiler.schedule import has_loops
from betahat.compiler.tape import NUMBER, PARAMETER, Step, UntraceableError, to_graph
from betahat.core.errors import InputError

#: With its derivatives, a graph larger than this would take over a second to compile.
MAX_NODES = 8000

_LLVM_LOCK = threading.Lock()


class Code:
    """Modules as machine code, which lasts as long as this object.

    Attributes:
        addresses: those of the first module's functions, by name.
    """

    def __init__(self, emitter: Emitter) -> None:
        self._engines: list[llvm.ExecutionEngine] = []
        self._scalar_cells = 0
        self._stored: list[int] = []
        self.addresses = self.add(emitter)

    def add(self, emitter: Emitter) -> dict[str, int]:
        """Compile a module that shares the scratch memory, and return its functions' addresses."""
        engine, addresses = load(emitter.module)
        self._engines.append(engine)
        self._scalar_cells = max(self._scalar_cells, emitter.scalar_cells)
        needed = Counter(node.extent for node in emitter.schedule.stored)
        self._stored = list((Counter(self._stored) | needed).elements())
        return addresses

    def scratch_cells(self, sizes: Sequence[int]) -> int:
        """Return how many doubles of scratch memory the functions need."""
        cells = self._scalar_cells
        for extent in self._stored:
            cells += -(-sizes[extent] // PADDING) * PADDING
        return cells


class _Structure:
    """What is known of a tape's steps, whatever is compiled from them.

    Attributes:
        pack: makes the `inputs` of the machine code from sizes, column addresses and numbers.
        trusted: the code objects of the functions that were checked against this routine.
    """

    def __init__(self, steps: Sequence[Step], extents: int) -> None:
        columns = sum(step[0] == "column" for step in steps)
        self.signature = Signature(steps.count(PARAMETER), extents, columns)
        self.pack = struct.Struct(f"{extents}q{columns}Q{steps.count(NUMBER)}d").pack
        self.trusted: set[object] = set()


class Routine(_Structure):
    """The functions `prepare` and `rows` of `entries.Rows`, ready to be called by address.

    Attributes:
        value, slopes: the graph of the function, and of its derivatives as `jacobian` gives them.
        streams: false if each call of `rows` loops over whole arrays, so that one call is best.
        linear: whether the derivatives are the same everywhere.
    """

    differentiated = True

    def __init__(self, steps: Sequence[Step], output: int, extents: int, width: int) -> None:
        super().__init__(steps, extents)
        value, count = to_graph(steps, output), self.signature.parameters * self.differentiated
        self.value, self.slopes = value, jacobian(value, count) if count else []
        _check_size([value, *self.slopes])
        emitter = entries.Rows(value, self.slopes, self.signature._replace(parameters=count), width)
        self.code = Code(emitter)
        self.prepare, self.rows = self.code.addresses["prepare"], self.code.addresses["rows"]
        stepwise = any(node.op in STEPWISE for node in ancestry([value]))
        self.linear = not (stepwise or any(n.op in PARAMETER_LEAVES for n in ancestry(self.slopes)))
        self.streams = not has_loops(emitter.schedule.per_direction)


class ValuesRoutine(Routine):
    """A routine whose `rows` writes the values alone."""

    differentiated = False


#: `Routine` or a subclass.
Kind = Callable[[Sequence[Step], int, int, int], Routine]


class TotalRoutine(_Structure):
    """The function `total` of `entries.Total`, for the sum of a step's elements."""

    def __init__(self, steps: Sequence[Step], output: int, extents: int, width: int) -> None:
        super().__init__(steps, extents)
        terms = to_graph(steps, output)
        self._value, self._width = total(terms, terms.extent), width
        self._codes: dict[int, Code | str] = {}
        self._lock = threading.Lock()

    def code(self, order: int) -> Code | str:
        """Return the code for derivatives up to this order, or the construct that prevents it."""
        if order not in self._codes:
            with self._lock:
                if order not in self._codes:
                    self._codes[order] = self._compile(order)
        return self._codes[order]

    def _compile(self, order: int) -> Code | str:
        try:
            slopes = gradient(self._value) if order else None
            curvatures = hessian(slopes or {}) if order > 1 else None
            emitter = entries.Total(self._value, slopes, curvatures, self.signature, self._width)
            _check_size(emitter.outputs)
            return Code(emitter.written())
        except UntraceableError as error:
            return str(error)


def _check_size(outputs: Sequence[Node]) -> None:
    if len(outputs[0].graph) > MAX_NODES and len(ancestry(outputs)) > MAX_NODES:
        raise UntraceableError(f"more than {MAX_NODES:,} operations, derivatives included")


@lru_cache(maxsize=256)
def total_routine_for(steps: tuple[Step, ...], output: int, extents: int) -> TotalRoutine:
    """Return the routine for the total of a tape's structure."""
    return TotalRoutine(steps, output, extents, vector_width())


@lru_cache(maxsize=256)
def routine_for(kind: Kind, steps: tuple[Step, ...], output: int, extents: int) -> Routine | str:
    """Return the routine for a tape's structure, or the construct that prevents one."""
    try:
        return kind(steps, output, extents, vector_width())
    except UntraceableError as error:
        return str(error)


@cache
def vector_width() -> int:
    """Return the number of doubles in this processor's vectors, or BETAHAT_VECTOR_WIDTH."""
    features = llvm.get_host_cpu_features()
    native = "8" if features.get("avx512f") else "4" if features.get("avx") else "2"
    width = os.environ.get("BETAHAT_VECTOR_WIDTH", native)
    if width not in ("2", "4", "8"):
        raise InputError(f"BETAHAT_VECTOR_WIDTH is {width!r}, but it must be 2, 4 or 8.")
    return int(width)


def load(module: Module) -> tuple[llvm.ExecutionEngine, dict[str, int]]:
    """Compile a module. Returns the owner of its code, and the address of each function."""
    with _LLVM_LOCK:
        engine = _compile(module)
        return engine, {name: engine.get_function_address(name) for name in module.functions}


def _compile(module: Module) -> llvm.ExecutionEngine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=llvm.get_host_cpu_features().flatten(),
        opt=2,
        jit=True,
    )
    parsed = llvm.parse_assembly(str(module), llvm.create_context())
    parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
    # The IR is already vectorised and free of repeats, so little of the usual pipeline would pay.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.run(parsed, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    engine = llvm.create_mcjit_compiler(parsed, machine)
    for symbol in module.externals:
        externals.link(symbol)
    engine.finalize_object()
    return engine
