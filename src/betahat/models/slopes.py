"""The derivatives of a call at one point, for propagating errors."""

from __future__ import annotations

import numpy as np

from betahat.core.values import Array
from betahat.models.calls import Call
from betahat.models.compiled import compile_call
from betahat.models.parameters import Parameters


def exact_slopes(call: Call, point: Array) -> Array | None:
    """Return a row of derivatives for each free parameter, or None if it cannot be compiled."""
    compiled = compile_call(call)
    if isinstance(compiled, str) or not compiled.confirm(point):
        return None
    return compiled.linearisation(point)[:-1]


def expanded(parameters: Parameters, point: Array, moves: Array) -> Array:
    """Turn rows of small moves of the free parameters into moves of them all."""
    whole = np.zeros((len(moves), parameters.layout.size))
    whole[:, parameters.free_places] = moves
    return whole
