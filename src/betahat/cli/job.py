"""The job file of `betahat calibrate`. Paths in it are taken from its own folder."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.data.table import as_table
from betahat.data.text import read_utf8
from betahat.models.external.outputs import Pattern
from betahat.models.external.program import Program
from betahat.models.observations import Labels

Count = Annotated[int, msgspec.Meta(ge=1)]


class _Section(msgspec.Struct, forbid_unknown_fields=True):
    """A table in which a misspelt key is an error."""


class _File(_Section):
    file: str


class _Outputs(_File):
    pattern: str
    relative_to: Count | None = None


class _Target(_File):
    column: str
    sigma: str | float | None = None
    weights: str | None = None


class _Program(_Section):
    command: list[str]
    templates: dict[str, str | _File]
    outputs: _Outputs
    target: _Target
    files: list[str] = []
    timeout: float | None = None
    stdin: str | None = None


class _Parameter(_Section):
    start: float | None = None
    fixed: float | None = None
    lower: float | None = None
    upper: float | None = None


class _Run(_Section):
    journal: str | None = None
    workdir: str | None = None
    workers: Count | None = None
    method: str = "lm"
    broyden: bool = True
    max_steps: Count | None = None
    max_evaluations: Count | None = None


class Cluster(_Section):
    """A Dask scheduler that is running, or a queue in which to start workers."""

    scheduler: str | None = None
    system: Literal["slurm", "pbs"] | None = None
    jobs: Count = 1
    options: dict[str, Any] = {}


class _Job(_Section):
    program: _Program | Annotated[list[_Program], msgspec.Meta(min_length=1)]
    parameters: dict[str, Any]
    run: _Run = msgspec.field(default_factory=_Run)
    cluster: Cluster | None = None
    version: Literal[1] = 1


class Job:
    """A job file, read and checked.

    Attributes:
        arguments: those of `calibrate`, but for the executor.
    """

    def __init__(self, path: Path) -> None:
        self._path, self.folder = path, path.absolute().parent
        if not path.is_file():
            raise InputError(f"There is no job file {path}.")
        try:
            document = tomllib.loads(read_utf8(path).decode().lstrip("\ufeff"))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path.name} is not valid TOML: {error}.") from None
        job: _Job = self._checked(document, _Job)
        self.cluster = job.cluster
        if job.cluster and (job.cluster.scheduler is None) == (job.cluster.system is None):
            raise InputError(f"{path.name}: [cluster] needs either scheduler or system.")
        self.arguments = {
            **msgspec.structs.asdict(job.run),
            **self._parameters(job.parameters),
            **self._programs(job.program if isinstance(job.program, list) else [job.program]),
            "journal": self._place(job.run.journal or f"{path.stem}.db"),
            "workdir": self._place(job.run.workdir or f"{path.stem}-runs"),
        }

    def _checked(self, value: Any, kind: Any, where: str = "") -> Any:
        try:
            return msgspec.convert(value, kind)
        except msgspec.ValidationError as error:
            message = str(error).replace("`$.", "`").replace("Object", "A table")
            raise InputError(f"{self._path.name}{where}: {message}.") from None

    def _place(self, name: str) -> Path:
        return self.folder / Path(name).expanduser()

    def _parameters(self, table: dict[str, Any]) -> dict[str, Any]:
        found: dict[str, Any] = {"start": {}, "fixed": {}, "bounds": {}}
        for name, entry in table.items():
            own = self._checked(entry, float | _Parameter, f", parameter {name}")
            own = own if isinstance(own, _Parameter) else _Parameter(own)
            found["start"][name], found["bounds"][name] = own.start, (own.lower, own.upper)
            if own.fixed is not None:
                found["fixed"][name] = own.fixed
        return found

    def _programs(self, sections: list[_Program]) -> dict[str, Any]:
        programs, columns, places = [], [], []
        for section in sections:
            own, lines = self._target(section.target, section.outputs.relative_to)
            count = len(lines) + (section.outputs.relative_to is not None)
            programs.append(self._program(section, count))
            columns.append(own)
            places += lines
        if len({tuple(own) for own in columns}) > 1:
            raise InputError(f"{self._path.name}: give every target sigma, or weights, or neither.")
        joined = {key: np.concatenate([own[key] for own in columns]) for key in columns[0]}
        labels = Labels(sections[0].target.column, row=lambda i: places[i][0].locate(places[i][1]))
        return {"program": programs, **joined, "labels": labels}

    def _program(self, section: _Program, count: int) -> Program:
        templates = {
            name: text if isinstance(text, str) else self._text(text.file)
            for name, text in section.templates.items()
        }
        outputs, files = section.outputs, map(self._place, section.files)
        read = Pattern(outputs.file, outputs.pattern, count, outputs.relative_to)
        return Program(
            section.command,
            files,
            templates,
            read,
            section.timeout,
            stdin=section.stdin,
            home=self.folder,
        )

    def _text(self, name: str) -> str:
        if not self._place(name).is_file():
            raise InputError(f"{self._path.name}: there is no template {self._place(name)}.")
        return self._place(name).read_bytes().decode("utf-8-sig", "surrogateescape")

    def _target(self, target: _Target, reference: int | None) -> tuple[dict[str, Array], list[Any]]:
        """Return the target and its sigma or weights, and the table and row of each value."""
        given = {"target": target.column, "sigma": target.sigma, "weights": target.weights}
        names = tuple(name for name in given.values() if isinstance(name, str))
        table = as_table(self._place(target.file), names)
        values = table.numbers(target.column)
        columns = {
            key: table.numbers(own) if isinstance(own, str) else np.full(len(values), own)
            for key, own in given.items()
            if own is not None
        }
        rows = np.arange(len(values))
        if reference is not None:
            if reference > len(values) or np.isnan(values[reference - 1]):
                raise InputError(f"relative_to is {reference}, but {target.file} lacks that value.")
            columns["target"], rows = values - values[reference - 1], np.delete(rows, reference - 1)
        return {key: own[rows] for key, own in columns.items()}, [(table, row) for row in rows]
