"""How betahat uses Numba: its decorators, its disk cache, and calls by address."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import event
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic, overload, register_jitable
from platformdirs import user_cache_dir

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Without reference counts Numba compiles much sooner, and array views cost nothing.
_NO_ALLOCATION = {**_OPTIONS, "_nrt": False}


def _cache_folder() -> str | None:
    """Return a writable folder for this version of the solvers, if there is one.

    Numba notices only a change to a function's own file, not to the files of those it calls.
    """
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    root = os.environ.get("BETAHAT_CACHE_DIR") or user_cache_dir("betahat")
    folder = Path(root, hashlib.sha256(sources).hexdigest()[:16])
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return str(folder) if os.access(folder, os.W_OK) else None


_CACHE = _cache_folder()


def inline(function: F) -> F:
    """Beneath any decorator here, have a small function compiled into each of its callers.

    A call passes every field of every array, which can cost more than a short loop does.
    """
    function.forceinline = True  # type: ignore[attr-defined]
    return function


def _own_options(function: Callable[..., Any]) -> dict[str, bool]:
    return {"forceinline": hasattr(function, "forceinline")}


def _compiled(function: F, **options: Any) -> F:
    dispatcher = numba.njit(nogil=True, **options, **_own_options(function))(function)
    # Or a kernel would be compiled again for each constant that another passes to it.
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, named: resolve([*map(types.unliteral, args)], named)
    if _CACHE:
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE
        dispatcher.enable_caching()
        numba.config.CACHE_DIR = usual
    return cast(F, dispatcher)


def kernel(function: F) -> F:
    """Compile arithmetic on preallocated arrays, for calls from Python or from other kernels."""
    return _compiled(function, **_NO_ALLOCATION)


def vector_kernel(function: F) -> F:
    """A kernel whose sums may be reordered and fused, so that its loops vectorise."""
    return _compiled(function, fastmath={"reassoc", "contract"}, **_NO_ALLOCATION)


def allocating_kernel(function: F) -> F:
    """A kernel that may create arrays."""
    return _compiled(function, **_OPTIONS)


class _UnfinishedLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Keeps a function as IR for its callers to link, and makes no machine code of it.

    Numba would optimise and assemble each level of calls together with all those below it, which
    doubles the time to compile a solver. Only the outermost level is ever run.
    """

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        """The kernel that calls it is optimised."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _CalleeCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _UnfinishedLibrary(self.state.targetctx.codegen(), function.__name__)
        return super().compile_extra(function)


_CALLEE = {**_NO_ALLOCATION, "pipeline_class": _CalleeCompiler}


def two_way(function: F) -> F:
    """Control flow that is compiled when a kernel calls it, and interpreted when Python does."""
    return cast(F, register_jitable(**_CALLEE, **_own_options(function))(function))


def implements(method: Callable[..., Any], model: type) -> Callable[[F], F]:
    """Make a function the compiled form of `method`, where its first argument is a `model`."""

    def register(function: F) -> F:
        def choose(*args: Any) -> F | None:
            return function if getattr(args[0], "instance_class", None) is model else None

        options = _CALLEE | _own_options(function)
        overload(method, jit_options=options, strict=False)(choose)
        return function

    return register


def _data_pointer(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    return context.make_array(kind)(context, builder, value).data


@intrinsic  # type: ignore[untyped-decorator]
def call(_: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at `address` with a tuple of integers, and of arrays as pointers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        items = numba.core.cgutils.unpack_tuple(builder, values[1])
        args = [
            _data_pointer(context, builder, kind, item) if isinstance(kind, types.Buffer) else item
            for kind, item in zip(arguments, items, strict=True)
        ]
        prototype = ir.FunctionType(ir.VoidType(), [arg.type for arg in args])
        builder.call(builder.inttoptr(values[0], prototype.as_pointer()), args)

    return types.void(address, arguments), generate


class _Announcer(event.Listener):  # type: ignore[misc]
    """Says why the first call after installing is slow. Numba signals only on a cache miss."""

    announced = False

    def on_start(self, compilation: Any) -> None:
        ours = compilation.data["dispatcher"].py_func.__module__.startswith(__package__)
        if ours and not self.announced:
            self.announced = True
            then = "This happens once." if _CACHE else "Set BETAHAT_CACHE_DIR to keep the result."
            print(f"betahat: compiling a solver for this computer. {then}", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        """Nothing is said at the end."""


event.register("numba:compile", _Announcer())
