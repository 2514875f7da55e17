"""Machine code for a traced function and its Jacobian, made by LLVM and cached by structure."""

from __future__ import annotations

import os
import struct
import threading
from collections.abc import Sequence
from functools import cache, lru_cache

import llvmlite.binding as llvm

from betahat.compiler import externals
from betahat.compiler.derivatives import jacobian
from betahat.compiler.emitter import PADDING, Emitter, Signature
from betahat.compiler.ir import Module
from betahat.compiler.schedule import loop_extent
from betahat.compiler.tape import NUMBER, PARAMETER, Step, UntraceableError, to_graph
from betahat.core.errors import InputError

#: With its derivatives, a graph larger than this would take over a second to compile.
MAX_NODES = 8000

_LLVM_LOCK = threading.Lock()


class Routine:
    """The functions `prepare` and `rows` that `emitter` describes, ready to be called by address.

    Attributes:
        pack: makes the `inputs` of those functions from sizes, column addresses and numbers.
        streams: false if each call of `rows` loops over whole arrays, so that one call is best.
        trusted: the code objects of the functions that were checked against this routine.
    """

    def __init__(self, steps: Sequence[Step], output: int, extents: int, width: int) -> None:
        columns = sum(step[0] == "column" for step in steps)
        signature = Signature(steps.count(PARAMETER), extents, columns)
        value = to_graph(steps, output)
        derivatives = jacobian(value, signature.parameters)
        if len(value.graph) > MAX_NODES:
            raise UntraceableError(f"more than {MAX_NODES:,} operations, derivatives included")
        emitter = Emitter(value, derivatives, signature, width)
        with _LLVM_LOCK:
            self._engine = _load(emitter.module)  # owns the code, which goes when it does
            self.prepare = self._engine.get_function_address("prepare")
            self.rows = self._engine.get_function_address("rows")
        self.pack = struct.Struct(f"{extents}q{columns}Q{steps.count(NUMBER)}d").pack
        self.trusted: set[object] = set()
        schedule = emitter.schedule
        self._scalar_cells = emitter.scalar_cells
        self._stored = [node.extent for node in schedule.stored]
        self.streams = not any(
            stage[0].extent or loop_extent(stage[0]) for stage in schedule.per_direction
        )

    def scratch_cells(self, sizes: Sequence[int]) -> int:
        """Return how many doubles of scratch memory the functions need."""
        cells = self._scalar_cells
        for extent in self._stored:
            cells += -(-sizes[extent] // PADDING) * PADDING
        return cells


@lru_cache(maxsize=256)
def routine_for(steps: tuple[Step, ...], output: int, extents: int) -> Routine | str:
    """Return the routine for a tape's structure, or the construct that prevents one."""
    try:
        return Routine(steps, output, extents, vector_width())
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


def _load(module: Module) -> llvm.ExecutionEngine:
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
