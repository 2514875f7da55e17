"""Scalar functions from the C library and from SciPy, called one lane at a time."""

from __future__ import annotations

import ctypes
import sys

import llvmlite.binding as llvm

from betahat.compiler.ir import DOUBLE, INTEGER, Function, Type, Value, Variable
from betahat.compiler.tape import UntraceableError

LIBM = {
    **{name: name for name in ("exp", "expm1", "log", "log1p", "cbrt", "hypot", "fmod")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "erf", "erfc")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "power": "pow",
}
SCIPY = frozenset(
    {"erfcx", "dawsn", "gamma", "gammaln", "psi", "gammainc", "gammaincc", "exp1", "expi"}
    | {"j0", "j1", "i0", "i1", "k0", "k1", "betaln", "betainc", "erfinv", "ndtri", "erfi"}
    | {"y0", "y1", "i0e", "i1e", "k0e", "k1e", "jv", "yv", "iv", "kv", "ellipk", "ellipe"}
)
_SCIPY_PREFIX = "scipy.special."
_COMPLEX = Type("{double, double}")


def lane_by_lane(op: str, *args: Value) -> Value:
    """Apply a scalar function to each lane."""
    caller, kind = args[0].function, args[0].type
    if kind.width == 1:
        return _scalar(op, *args)
    name = f"lanes.{op}"
    if name not in caller.module.functions:
        # Out of line: a call clobbers every vector register, which the caller's usual path needs.
        helper = Function(caller.module, name, kind, *(arg.type for arg in args))
        result = Variable(helper.arguments[0])
        with helper.loop(helper.constant(INTEGER, kind.width)) as i:
            lane = _scalar(op, *(arg.lane(i) for arg in helper.arguments))
            result.set(helper.effect(kind, f"insertelement {result.get()}, {lane}, {i}"))
        helper.finish(result.get())
    return caller.call(kind, name, *args, pure=True)


def _scalar(op: str, *args: Value) -> Value:
    function = args[0].function
    if op in LIBM:
        return function.call(DOUBLE, LIBM[op], *args, pure=True)
    cython_flag = function.constant(Type("i32"), 0)
    if op in SCIPY:
        return function.call(DOUBLE, _SCIPY_PREFIX + op, *args, cython_flag, pure=True)
    if sys.platform == "win32":  # elsewhere C passes a complex number as two doubles
        raise UntraceableError("wofz(), which is not compiled on Windows")
    pair = function.call(_COMPLEX, _SCIPY_PREFIX + "wofz", *args, cython_flag, pure=True)
    return function.pure(DOUBLE, f"extractvalue {pair}, {int(op == 'wofz_imag')}")


def link(symbol: str) -> None:
    """Make sure that LLVM can find `symbol`. It would link a missing one silently, and crash."""
    if llvm.address_of_symbol(symbol):
        return
    address = symbol.startswith(_SCIPY_PREFIX) and _from_scipy(symbol.removeprefix(_SCIPY_PREFIX))
    if not address:
        raise UntraceableError(f"{symbol}(), whose machine code was not found")
    llvm.add_symbol(symbol, address)


def _from_scipy(name: str) -> int:
    """Return the address of the double-precision version of a Cython special function, or 0."""
    from scipy.special import cython_special

    signature_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
        ("PyCapsule_GetName", ctypes.pythonapi)
    )
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    # The versions for each type are numbered in no fixed order, so the signature must decide.
    wanted = b"__pyx_t_double_complex (" if name == "wofz" else b"double (double,"
    for exported in (name, f"__pyx_fuse_0{name}", f"__pyx_fuse_1{name}"):
        capsule = vars(cython_special)["__pyx_capi__"].get(exported)
        if capsule and signature_of(capsule).startswith(wanted):
            return int(address_of(capsule, signature_of(capsule)))
    return 0
