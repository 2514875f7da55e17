"""Files that a command writes: checked before the work is done, and written whole or not at all."""

from __future__ import annotations

import io
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from betahat.core.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOT_FORMATS = (".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg", ".tif", ".tiff")


def check(
    option: str,
    path: Path | None,
    suffixes: tuple[str, ...] = PLOT_FORMATS,
    data: Path | None = None,
) -> None:
    """Refuse a name that could not be written, or that is the data's."""
    if not path:
        return
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{option} {path}: the name must end in {' or '.join(suffixes)}.")
    if not path.parent.is_dir():
        raise InputError(f"{option} {path}: there is no folder {path.parent}.")
    if data and path.exists() and data.exists() and path.samefile(data):
        raise InputError(f"{option} {path} would overwrite the data.")


def save_plot(path: Path | None, plot: Callable[[], Figure]) -> None:
    """Draw a figure with no need of a screen, and save it."""
    if path:
        import matplotlib

        matplotlib.use("agg")
        image = io.BytesIO()  # so that a failure leaves no half-written file
        plot().savefig(image, format=path.suffix[1:], dpi=150)
        path.write_bytes(image.getvalue())
