"""Real force fields, against extended-precision solutions and the Fortran program's own output."""

import io
import shutil
import sys

import numpy as np
import pytest
from anpass.potentials import assert_constants

import betahat as bh
from betahat.cli.main import main

EXACT = {"h2ss": (1e-10, 1e-10, 1e-7, 1e-5, 5e-3), None: (1e-10, 1e-10, 1e-10, 1e-9, 5e-8)}
PUBLISHED = {"c4h3": (5e-5, 5e-5, 5e-4, 5e-3, 5e-4), None: (1e-6, 1e-6, 5e-6, 2e-5, 2e-6)}


@pytest.mark.parametrize("case", ["h2o", "hno", "h2ss", "alocn", "c3h2", "c4h3"])
def test_force_constants(shared, case, tmp_path, monkeypatch, capsys):
    folder = shared / "anpass/cases" / case
    monkeypatch.chdir(tmp_path)
    shutil.copy(folder / "anpass1.in", tmp_path)
    assert main(["anpass", "anpass1.in"]) == 0
    assert capsys.readouterr().err == ""
    indices, constants = bh.anpass.read_force_constants("fort.9903")
    job = bh.anpass.read("anpass1.in")
    for name, tolerances in (("exact.9903", EXACT), ("fort.9903", PUBLISHED)):
        if (folder / name).exists():
            their_indices, theirs = bh.anpass.read_force_constants(folder / name)
            assert (indices == their_indices).all()
            assert_constants(
                constants, theirs, job.exponents, tolerances.get(case, tolerances[None])
            )
    assert sorted(job.displacements.tolist()) == bh.anpass.grid(job.exponents).tolist()


@pytest.mark.parametrize("run", ["hno/anpass1", "hno/anpass2", "alocn/anpass1"])
def test_reports_have_the_fortran_layout(shared, run, tmp_path, monkeypatch, capsys):
    stem = shared / "anpass/cases" / run
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(stem.with_suffix(".in").read_bytes()))
    )
    assert main(["anpass"]) == 0
    ours = capsys.readouterr().out
    ours = ours[: ours.index("0FORCE CONSTANTS")] + ours[ours.index("0          FITTED") :]
    theirs = stem.with_suffix(".out").read_text()
    for our, their in zip(ours.split("\n")[12:], theirs.split("\n")[12:], strict=True):
        assert len(our) == len(their)
        if our != their:
            numbers = [np.array(line.split()[-1], float) for line in (our, their)]
            np.testing.assert_allclose(*np.abs(numbers), atol=1e-6)
