"""Fits as JSON files. Loading builds only the plain records listed here, and runs nothing."""

from __future__ import annotations

import dataclasses
import json
import math
import os
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.core.errors import InputError
from betahat.core.files import replacing
from betahat.core.values import Layout, Values
from betahat.formulas.expression import Expression
from betahat.formulas.parser import parse_expression
from betahat.results.fit import Fit

FORMAT, VERSION = "betahat fit", 1

#: The classes that a file may hold, by module. Each is rebuilt by `cls(**fields)`, or by
#: `cls.restored(**fields)` if there is one, from its fields or from what its `stored()` returns.
_CLASSES = {
    "core.notes": "Note",
    "core.records": "Step",
    "core.values": "Layout Values",
    "estimators.squares.offset_polynomial": "NamedPolynomial",
    "formulas.design": "Coding",
    "formulas.expression": "Expression",
    "inference.squares.adjusted": "AdjustedEstimate",
    "inference.squares.counts": "Deviance",
    "inference.estimate": "Description Estimate LostObjective Settled",
    "inference.squares.grouped": "GroupedCovariance GroupedSquares",
    "inference.squares.arrows": "Inverse",
    "inference.likelihood.estimate": "LikelihoodEstimate",
    "inference.likelihood.objective": "Likelihood",
    "inference.linear.estimate": "LstsqEstimate",
    "inference.regression.estimate": "RegressionEstimate",
    "inference.regression.outcome": "Outcome",
    "inference.squares.reweighting": "Reweighting",
    "inference.squares.objective": "SumOfSquares",
    "models.calls": "CurveCall",
    "models.squares.formula": "FormulaCurve",
    "models.likelihood.loglik": "LogLikelihood",
    "models.likelihood.formula": "DistributionCurve FormulaTerms",
    "models.linear.model": "MatrixModel PolynomialModel",
    "models.observations": "Observations",
    "models.parameters": "Grouped Parameters",
    "models.squares.poisson": "DevianceResiduals",
    "models.regression.model": "Model Wording",
    "results.fit": "Fit",
    "results.likelihood": "LikelihoodFit",
    "results.regression": "Regression",
    "solvers.glm.problem": "Optimum Separation",
}
_HOMES = {name: f"betahat.{home}" for home, names in _CLASSES.items() for name in names.split()}
_ARRAY_KINDS = {"f": float, "i": int, "u": int, "b": bool, "U": str}

#: The arrays met so far, by identity, each with its number. They are written once, at the end.
_Arrays = dict[int, tuple[int, NDArray[Any]]]


class _UnstorableError(TypeError):
    """A value, such as a function, that has no place in a file."""


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    """Write a fit. A file that is already there is replaced only once the new one is whole."""
    arrays: _Arrays = {}
    labels = fit.params.layout.labels
    try:
        estimate = _encoded(fit._estimate.settled(_storable), arrays)
    except _UnstorableError as error:
        raise InputError(f"This fit cannot be saved, as it holds {error}.") from None
    document = {
        "format": FORMAT,
        "version": VERSION,
        # These two are for other programs to read.
        "params": dict(zip(labels, _cells(np.asarray(fit.params)), strict=True)),
        "stderr": dict(zip(labels, _cells(np.asarray(fit.stderr)), strict=True)),
        "fit": {"$": type(fit).__name__, "estimate": estimate},
        "arrays": [
            {"of": _ARRAY_KINDS[a.dtype.kind].__name__, "shape": a.shape, "cells": _cells(a)}
            for _, a in arrays.values()
        ],
    }
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in document.items())
    with replacing(path) as draft:
        draft.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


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
            f"{path} is in version {document.get('version')!r} of the format, but this betahat "
            f"reads version {VERSION}. Upgrade betahat."
        )
    try:
        kinds = {kind.__name__: kind for kind in _ARRAY_KINDS.values()}
        arrays: list[NDArray[Any]] = [
            np.array(a["cells"], kinds[a["of"]]).reshape(a["shape"]) for a in document["arrays"]
        ]
        fit = _decoded(document["fit"], arrays)
        fit.summary()  # which uses every part, so that damage shows now
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"{path} is damaged: {error!r}.") from error
    return fit  # type: ignore[no-any-return]


def _storable(value: Any) -> bool:
    try:
        _encoded(value, {})
    except _UnstorableError:
        return False
    return True


def _encoded(value: Any, arrays: _Arrays) -> Any:
    """Return plain JSON, in which "$" says what an object stands for."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$": "float", "value": repr(value)}
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in _ARRAY_KINDS:
        return {"$": "array", "number": arrays.setdefault(id(value), (len(arrays), value))[0]}
    if type(value) in (tuple, list):
        return [_encoded(item, arrays) for item in value]
    if type(value) is dict and "$" not in value and all(type(key) is str for key in value):
        return {key: _encoded(item, arrays) for key, item in value.items()}
    if type(value) is dict:
        return {"$": "dict", "items": _encoded(list(value.items()), arrays)}
    if _HOMES.get(type(value).__name__) != type(value).__module__:
        raise _UnstorableError(f"a {type(value).__name__}")
    return {"$": type(value).__name__, **_encoded(_fields(value), arrays)}


def _cells(array: NDArray[Any]) -> list[Any]:
    """JSON has no infinity or NaN, so those are written as text."""
    cells: list[Any] = array.ravel().tolist()
    for i in np.flatnonzero(~np.isfinite(array)) if array.dtype.kind == "f" else ():
        cells[i] = repr(cells[i])
    return cells


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, Values):
        return {"layout": value.layout, "vector": np.asarray(value)}
    if hasattr(value, "stored"):
        return dict(value.stored())
    if isinstance(value, Layout):
        return {"names": value.names, "shapes": value.shapes}
    if isinstance(value, Expression):
        return {"text": value.text}
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
    return dict(value._asdict())


def _decoded(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """Undo `_encoded`. Lists come back as tuples."""
    if isinstance(value, list):
        return tuple(_decoded(item, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    tag = value.get("$")
    fields = {key: _decoded(item, arrays) for key, item in value.items() if key != "$"}
    match tag:
        case None:
            return fields
        case "array":
            return arrays[fields["number"]]
        case "float":
            return float(fields["value"])
        case "Expression":
            return parse_expression(fields["text"])
        case "dict":
            return dict(fields["items"])
    cls = getattr(import_module(_HOMES[tag]), tag)
    return getattr(cls, "restored", cls)(**fields)
