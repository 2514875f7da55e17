"""Fits as JSON files. Loading builds only the plain records listed here, and runs nothing."""

from __future__ import annotations

import dataclasses
import json
import math
import os
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from betahat import __version__
from betahat.core.errors import InputError
from betahat.core.values import Layout, Values
from betahat.models.parameters import Parameters
from betahat.results.fit import Fit

FORMAT, VERSION = "betahat fit", 1

#: The classes that a file may hold, by module. Each is rebuilt by `cls(**fields)`, or by
#: `cls.restored(**fields)` if there is one, from its fields or from what its `stored()` returns.
_CLASSES = {
    "core.notes": "Note",
    "core.records": "Step",
    "core.values": "Layout Values",
    "formulas.design": "Coding",
    "inference.estimate": "Description Estimate LostObjective Settled",
    "inference.likelihood.estimate": "LikelihoodEstimate",
    "inference.likelihood.objective": "Likelihood",
    "models.likelihood": "LogLikelihood",
    "models.likelihood_formula": "DistributionCurve FormulaTerms",
    "results.likelihood": "LikelihoodFit",
    "inference.linear.estimate": "LstsqEstimate",
    "inference.regression.estimate": "RegressionEstimate",
    "inference.regression.outcome": "Outcome",
    "inference.squares": "SumOfSquares",
    "models.linear": "MatrixModel PolynomialModel",
    "models.observations": "Observations",
    "models.parameters": "Parameters",
    "models.regression": "Model Wording",
    "results.fit": "Fit",
    "results.regression": "Regression",
    "solvers.glm.problem": "Optimum Separation",
}
_HOMES = {name: f"betahat.{home}" for home, names in _CLASSES.items() for name in names.split()}
_ARRAY_KINDS = {"f": float, "i": int, "u": int, "b": bool, "U": str}


class _UnstorableError(TypeError):
    """A value, such as a function, that has no place in a file."""


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    """Write a fit. A file that is already there is replaced only once the new one is whole."""
    labels = fit.params.layout.labels
    try:
        document = {
            "format": FORMAT,
            "version": VERSION,
            "written_by": f"betahat {__version__}",
            # These two are for other programs to read.
            "params": _encoded(dict(zip(labels, np.asarray(fit.params).tolist(), strict=True))),
            "stderr": _encoded(dict(zip(labels, np.asarray(fit.stderr).tolist(), strict=True))),
            "fit": {
                "$": type(fit).__name__,
                "estimate": _encoded(fit._estimate.settled(_storable)),
            },
        }
    except _UnstorableError as error:
        raise InputError(f"This fit cannot be saved, as it holds {error}.") from None
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in document.items())
    target = Path(path).resolve()
    if not target.parent.is_dir() or target.is_dir():
        raise InputError(f"Cannot save to {path}: it must name a file in a folder that exists.")
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, target.name)
        draft.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
        draft.replace(target)


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote. Every number is as it was, to the last bit."""
    try:
        document = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a saved fit, as it is not JSON: {error}.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is JSON, but not a fit that betahat saved.")
    if document.get("version") != VERSION:
        raise InputError(
            f"{path} is in version {document.get('version')} of the format, but this betahat "
            f"reads version {VERSION}. Upgrade betahat."
        )
    try:
        fit = _decoded(document["fit"])
        fit.summary()  # which uses every part, so that damage shows now
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error!r}.") from error
    return fit  # type: ignore[no-any-return]


def _storable(value: Any) -> bool:
    try:
        _encoded(value)
    except _UnstorableError:
        return False
    return True


def _encoded(value: Any) -> Any:
    """Return plain JSON, in which "$" says what an object stands for."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$": "float", "value": repr(value)}
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in _ARRAY_KINDS:
        cells, kind = value.ravel().tolist(), _ARRAY_KINDS[value.dtype.kind]
        for i in np.flatnonzero(~np.isfinite(value)) if kind is float else ():
            cells[i] = repr(cells[i])
        return {"$": "array", "of": kind.__name__, "shape": value.shape, "cells": cells}
    if type(value) in (tuple, list):
        return [_encoded(item) for item in value]
    if type(value) is dict and "$" not in value and all(type(key) is str for key in value):
        return {key: _encoded(item) for key, item in value.items()}
    if type(value) is dict:
        return {"$": "dict", "items": _encoded(list(value.items()))}
    if _HOMES.get(type(value).__name__) != type(value).__module__:
        raise _UnstorableError(f"a {type(value).__name__}")
    return {"$": type(value).__name__, **_encoded(_fields(value))}


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, Values):
        return {"layout": value.layout, "vector": np.asarray(value)}
    if hasattr(value, "stored"):
        return dict(value.stored())
    if isinstance(value, Layout):
        return {"names": value.names, "shapes": value.shapes}
    if isinstance(value, Parameters):
        starts = value.arguments(value.start)
        return {"layout": value.layout, "values": list(starts), "fixed": value.fixed}
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
    return dict(value._asdict())


def _decoded(value: Any) -> Any:
    """Undo `_encoded`. Lists come back as tuples."""
    if isinstance(value, list):
        return tuple(map(_decoded, value))
    if not isinstance(value, dict):
        return value
    tag = value.get("$")
    if tag == "array":
        kind = {kind.__name__: kind for kind in _ARRAY_KINDS.values()}[value["of"]]
        return np.array(value["cells"], kind).reshape(value["shape"])
    fields = {key: _decoded(item) for key, item in value.items() if key != "$"}
    match tag:
        case None:
            return fields
        case "float":
            return float(fields["value"])
        case "dict":
            return dict(fields["items"])
    cls = getattr(import_module(_HOMES[tag]), tag)
    return getattr(cls, "restored", cls)(**fields)
