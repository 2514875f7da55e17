"""The record of finished evaluations: a SQLite file that survives being killed at any moment."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array
from betahat.models.external.parts import Outcome

#: SQLite's `application_id` and `user_version`.
FORMAT, VERSION = int.from_bytes(b"bhat"), 1
_SCHEMA = (
    "CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL)",
    """CREATE TABLE evaluations (
        program INTEGER NOT NULL,  -- its place in the list of programs
        point BLOB NOT NULL,       -- all the parameters, as little-endian doubles
        outputs BLOB,              -- likewise, or NULL for a failure
        reason TEXT NOT NULL, folder TEXT NOT NULL, host TEXT NOT NULL,
        finished TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP,
        UNIQUE (program, point))""",
    f"PRAGMA application_id = {FORMAT}",
    f"PRAGMA user_version = {VERSION}",
)

#: Which program, and the bytes of the point.
Key = tuple[int, bytes]


def packed(vector: Array) -> bytes:
    return (vector + 0.0).astype("<f8").tobytes()  # adding 0 turns -0 into 0


def unpacked(blob: bytes) -> Array:
    return np.frombuffer(blob, "<f8").astype(float)


class Journal:
    """Evaluations of one source, which is described by a flat dict of what must not change.

    Every write is a transaction of its own that checks the source again, so runs can share a
    file. Until it holds a successful evaluation, the file is any source's to take.
    """

    def __init__(self, path: Path, source: dict[str, Any]) -> None:
        self.path, self._source = path, json.dumps(source, sort_keys=True)
        if not path.parent.is_dir() or path.is_dir():
            raise InputError(f"The journal {path} must be a file in a folder that exists.")
        with self._explaining():
            self._db = sqlite3.connect(path, timeout=60, isolation_level=None)
        try:
            with self._transaction():
                pass
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    def read(self) -> dict[Key, Outcome]:
        """Return the evaluations, oldest first."""
        columns = "program, point, outputs, reason, folder, host"
        with self._transaction():
            rows = self._db.execute(f"SELECT {columns} FROM evaluations ORDER BY rowid")
            return {
                (part, point): Outcome(None if outputs is None else unpacked(outputs), *rest)
                for part, point, outputs, *rest in rows
            }

    def record(self, key: Key, outcome: Outcome) -> None:
        """Commit an evaluation, unless another run has been first."""
        outputs = None if outcome.values is None else packed(outcome.values)
        with self._transaction():
            self._db.execute(
                "INSERT OR IGNORE INTO evaluations (program, point, outputs, reason, folder, host) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                (*key, outputs, *outcome[1:]),
            )

    def forget(self, keys: Iterable[Key]) -> None:
        with self._transaction():
            self._db.executemany("DELETE FROM evaluations WHERE program = ? AND point = ?", keys)

    def fact(self, name: str) -> Any:
        with self._explaining():
            rows = self._db.execute("SELECT json FROM facts WHERE name = ?", (name,)).fetchall()
            return json.loads(rows[0][0]) if rows else None

    def record_fact(self, name: str, value: Any) -> None:
        with self._transaction():
            self._set(name, value)

    def refusal(self, reason: str) -> InputError:
        return InputError(
            f"The journal {self.path} {reason}. It has been left as it is. To start afresh, name "
            "another file."
        )

    def _set(self, name: str, value: Any) -> None:
        self._db.execute(
            "REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value, sort_keys=True))
        )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise InputError(f"The journal {self.path} cannot be used: {error}.") from error

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._explaining(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            self._check_format()
            self._check_source()
            yield

    def _check_format(self) -> None:
        ((kind, version, tables),) = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        )
        if not (kind or version or tables):
            for statement in _SCHEMA:
                self._db.execute(statement)
        elif kind != FORMAT:
            raise self.refusal("is a database, but not one that betahat made")
        elif version != VERSION:
            raise self.refusal(f"has format version {version}, but this betahat reads {VERSION}")

    def _check_source(self) -> None:
        unchanged = "SELECT 1 FROM facts WHERE name = 'source' AND json = ?"  # without parsing it
        if self._db.execute(unchanged, (self._source,)).fetchall():
            return
        recorded, source = self.fact("source") or {}, json.loads(self._source)
        if self._db.execute("SELECT 1 FROM evaluations WHERE outputs NOTNULL LIMIT 1").fetchall():
            changed = [
                key for key in {**source, **recorded} if recorded.get(key) != source.get(key)
            ]
            raise self.refusal(f"was made with a different {listing(changed, 4)}")
        self._db.execute("DELETE FROM evaluations")
        self._db.execute("DELETE FROM facts")
        self._set("source", source)
