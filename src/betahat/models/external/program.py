"""`Program`: how to run an external program once, and read what it computed."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.models.external.parts import Bundle, InputFile
from betahat.models.external.templates import Template

PathLike = str | os.PathLike[str]
#: Input files travel in memory with each evaluation, so together they may be this large.
_MAX_BYTES = 2**28


class Program:
    """A program that reads its parameters from files, and is run in a fresh folder each time.

    Args:
        command: the program and its arguments, as a list. No shell sees them.
        files: files and folders to copy in, under their own names.
        templates: the text of each file to write, in which `{name}` stands for a parameter's value
            with all its digits, and `{{` for a brace.
        read: is given the folder after a run, and returns the outputs. It may raise an exception
            to say that the run failed.
        timeout: the seconds after which the program and its children are ended.
        stdin: the file or template that the program is to get as its standard input.
        home: the folder from which relative paths to the program and the files are taken.

    What the program prints goes to `stdout.txt` and `stderr.txt` in the folder.
    """

    def __init__(
        self,
        command: Sequence[PathLike],
        files: Iterable[PathLike] = (),
        templates: Mapping[str, str] | None = None,
        read: Callable[[Path], Any] | None = None,
        timeout: float | None = None,
        *,
        stdin: str | None = None,
        home: PathLike = ".",
    ) -> None:
        self.command = _arguments(command)
        files = [files] if isinstance(files, str | os.PathLike) else files or ()
        self._home = Path(home).absolute()
        self.files = [Path(os.path.normpath(self._home / Path(f).expanduser())) for f in files]
        if not (isinstance(templates, Mapping) and templates):
            raise InputError(
                'Give templates, such as {"params.dat": "k = {k}\\n"}: they carry the parameters '
                "to the program."
            )
        self.templates = {_inside(name): Template(name, text) for name, text in templates.items()}
        if not callable(read):
            raise InputError("read must be a function from the folder of a run to its outputs.")
        if not (timeout is None or (isinstance(timeout, Real) and timeout > 0)):
            raise InputError(
                f"timeout is {timeout!r}, but it must be a positive number of seconds."
            )
        self.read, self.timeout, self.stdin = read, timeout, stdin
        self._sources()

    def write(self, folder: PathLike, params: Mapping[str, Any]) -> None:
        """Write the templates into a folder, with these values: those of a fit, for instance."""
        values = {
            f"{name}[{', '.join(map(str, index))}]" if index else name: float(element)
            for name, value in params.items()
            for index, element in np.ndenumerate(value)
        }
        for template in self.templates.values():
            template.check(values)
        for template in self.templates.values():
            template.write(Path(folder), values)

    def bundle(self) -> Bundle:
        """Return the program with its files as they are now, to be run here or elsewhere."""
        files = {name: InputFile.of(path) for name, path in self._sources().items()}
        executable = self.command[0]
        if PurePath(executable).as_posix() in files and not shutil.which(PurePath(executable).name):
            executable = f"./{PurePath(executable)}"
        elif os.sep in executable and PurePath(executable).as_posix() not in files:
            executable = str(self._home / Path(executable).expanduser())
        templates = tuple(self.templates.values())
        return Bundle(
            self.command, executable, files, templates, self.read, self.timeout, self.stdin
        )

    def _sources(self) -> dict[str, Path]:
        """Return the path of each file to copy, by its name in the folder of a run."""
        found: dict[str, Path] = {}
        size = 0
        for given in self.files:
            if not given.exists():
                raise InputError(f"The input file {given} does not exist.")
            for path in filter(Path.is_file, given.rglob("*") if given.is_dir() else [given]):
                name = path.relative_to(given.parent).as_posix()
                if found.setdefault(name, path) != path or name in self.templates:
                    raise InputError(f"Two of the files and templates are called {name}.")
                if (size := size + path.stat().st_size) > _MAX_BYTES:
                    raise InputError(
                        f"The input files hold more than {_MAX_BYTES >> 20} MiB. Leave large ones "
                        "where they are, and give the program their full paths."
                    )
        names = [*found, *self.templates]
        if taken := {"stdout.txt", "stderr.txt"}.intersection(names):
            raise InputError(f"{listing(taken)} would be overwritten by what the program prints.")
        if self.stdin is not None and self.stdin not in names:
            raise InputError(f"stdin is {self.stdin!r}, but it must be one of {listing(names)}.")
        return found

    def __repr__(self) -> str:
        return f"Program({list(self.command)!r})"


def _arguments(command: Any) -> tuple[str, ...]:
    if isinstance(command, Sequence) and not isinstance(command, str) and command:
        words = [os.fspath(word) if isinstance(word, os.PathLike) else word for word in command]
        if all(isinstance(word, str) for word in words):
            return tuple(words)
    raise InputError(
        f'The command is {command!r}, but it must be a list of strings, such as ["mopac", '
        '"water.mop"]. It is not given to a shell.'
    )


def _inside(name: str) -> str:
    path = PurePath(name)
    if path.anchor or ".." in path.parts or not path.parts:
        raise InputError(f"The template {name!r} must be named for a file in the folder of a run.")
    return path.as_posix()
