"""Write a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from betahat.core.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a draft to write, which takes the place of `path` if the block ends without an error."""
    if Path(path).is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    target = Path(path).resolve()
    draft = target.with_name(f".betahat-{os.urandom(8).hex()}{target.suffix}")
    try:
        if Path(path).exists() and not Path(path).is_file():
            yield Path(path)  # a device or a pipe must be written, not replaced
        else:
            yield draft
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        if draft.exists():
            draft.unlink()
