"""Options that several commands share, and the output of `--json`."""

from __future__ import annotations

import argparse
import json
import math
import re
from contextlib import suppress
from typing import Any

from betahat.core.errors import InputError

DATA_HELP = "delimited text, a workbook or a Parquet file; - for standard input"


def add_parameter_options(parser: argparse.ArgumentParser, noun: str = "parameter") -> None:
    """Add --start, --bounds and --json."""
    repeated: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument("--start", metavar="NAME=VALUE", help=f"start a {noun} here", **repeated)
    parser.add_argument(
        "--bounds", metavar="NAME=LOW:HIGH", help="leave a side empty to keep it open", **repeated
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the report")


def allow_leading_minus(parser: argparse.ArgumentParser) -> None:
    """Let a formula or a range begin with a minus sign, which argparse would take for an option."""
    parser._negative_number_matcher = re.compile(r"-[^-].|-\d")


def assignments(option: str, texts: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        for part in text.split(",") if text.count("=") > 1 else [text]:
            name, equals, value = (word.strip() for word in part.rpartition("="))
            if not (name and equals):
                raise InputError(f"{option} {text}: write a name, an equals sign and the value.")
            if name.strip("`") in found:
                raise InputError(f"{option} gives {name} twice.")
            found[name.strip("`")] = value
    return found


def _number(option: str, name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{option} {name}: {text!r} is not a number.") from None


def values(option: str, texts: list[str]) -> dict[str, float]:
    """Read NAME=VALUE."""
    return {name: _number(option, name, text) for name, text in assignments(option, texts).items()}


def fixed(texts: list[str]) -> dict[str, Any]:
    """Read NAME=VALUE, where a value that is not a number is a formula in other parameters."""
    found: dict[str, Any] = dict(assignments("--fixed", texts))
    for name, text in found.items():
        with suppress(ValueError):
            found[name] = float(text)
    return found


def bounds(texts: list[str]) -> dict[str, tuple[float | None, ...]] | None:
    """Read NAME=LOW:HIGH."""
    found = {}
    for name, text in assignments("--bounds", texts).items():
        if text.count(":") != 1:
            raise InputError(
                f"--bounds {name}={text}: write LOW:HIGH, as in {name}=0:1 or {name}=0:"
            )
        sides = map(str.strip, text.split(":"))
        found[name] = tuple(_number("--bounds", name, side) if side else None for side in sides)
    return found or None


def print_json(result: Any, *fields: str) -> None:
    """Print these attributes of a result. JSON has no NaN or infinity, so they become null."""
    print(json.dumps({name: _plain(getattr(result, name)) for name in fields}, indent=2))


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        return _plain(value._asdict())
    if hasattr(value, "items"):
        return {name: _plain(item) for name, item in value.items()}
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
