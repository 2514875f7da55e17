"""Resuming, and refusing to."""

import json
import multiprocessing
import os
import signal
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from calibration import toy
from calibration.toy import TARGET, calibrate, decay, miss, printed

import betahat as bh


class Counted:
    """The decay to six digits, which is interrupted at its call number `limit`."""

    def __init__(self, limit=None, change=0):
        self.calls, self._limit, self._change = 0, limit, change

    def __call__(self, **values):
        self.calls += 1
        if self.calls == self._limit:
            raise KeyboardInterrupt
        return printed(decay(**values)) + self._change


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "run.db"


@pytest.mark.parametrize("limit", [1, 2, 4, 7, 10, 15])
def test_only_the_check_is_repeated(journal, limit):
    unbroken = calibrate(Counted())
    with pytest.raises(KeyboardInterrupt):
        calibrate(Counted(limit), journal=journal)
    resumed = calibrate(second := Counted(), journal=journal)
    assert (resumed.params, resumed.stderr) == (unbroken.params, unbroken.stderr)
    assert second.calls == unbroken.evaluations - (limit - 1) + (limit > 1)


def killed_after(statements, program, journal):
    """Calibrate, until SIGKILL comes straight after so many statements of SQL."""
    left = iter(range(1, statements))

    def watch(frame, event, function):
        ours = event == "c_return" and function.__qualname__ == "Connection.execute"
        if ours and not next(left, 0):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(watch)
    calibrate(program, journal=journal, workers=2)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_sigkill_at_any_moment_of_a_transaction(tmp_path, journal):
    read, runs = toy.program(tmp_path).read, []
    program = toy.program(tmp_path, read=lambda folder: runs.append(folder) or read(folder))
    unbroken = calibrate(program, workers=2)
    for statements in (3, 12, 25, 30, 31, 32, 33):
        fork = multiprocessing.get_context("fork")
        child = fork.Process(target=killed_after, args=(statements, program, journal))
        child.start()
        child.join()
        assert child.exitcode == -signal.SIGKILL
    with closing(sqlite3.connect(journal)) as database:
        ((recorded,),) = database.execute("SELECT count(*) FROM evaluations")
    runs.clear()
    assert calibrate(program, journal=journal).params == unbroken.params
    assert 5 < recorded == unbroken.evaluations + 1 - len(runs)


def test_a_machine_that_rounds_differently_resumes(journal):
    calibrate(Counted(), journal=journal)
    resumed = calibrate(second := Counted(), TARGET * (1 + 2e-16), journal=journal)
    assert (second.calls, miss(resumed) < 1e-5) == (1, True)


@pytest.mark.parametrize("limit", [3, 12])
def test_a_changed_reader_is_refused_and_the_journal_kept(journal, limit):
    with pytest.raises(KeyboardInterrupt):
        calibrate(Counted(limit), journal=journal)
    before = journal.read_bytes()
    with pytest.raises(bh.InputError, match="failed its check"):
        calibrate(Counted(change=1e-4), journal=journal)
    with pytest.raises(bh.InputError, match="now fails"):
        calibrate(lambda **_: 1 / 0, journal=journal)
    assert journal.read_bytes() == before


def test_a_noisy_program_passes_the_check(journal):
    generator = np.random.default_rng(0)

    def noisy(**values):
        return decay(**values) + generator.normal(0, 1e-4, len(TARGET))

    assert calibrate(noisy, journal=journal).params == calibrate(noisy, journal=journal).params


def test_another_source_is_refused(tmp_path, journal):
    program = toy.program(tmp_path)
    with pytest.raises(bh.ConvergenceError):
        calibrate(program, journal=journal, max_evaluations=1)
    before = journal.read_bytes()
    others = {
        "command": toy.program(tmp_path, "fussy"),
        "template input.txt": toy.program(tmp_path, templates={"input.txt": "{k} {a} {c}"}),
    }
    for change, other in others.items():
        with pytest.raises(bh.InputError, match=f"different {change}"):
            calibrate(other, journal=journal)
    (tmp_path / "times.txt").write_text("1\n")
    with pytest.raises(bh.InputError, match=r"different input file times\.txt"):
        calibrate(program, journal=journal)
    assert journal.read_bytes() == before


def test_other_files_are_not_touched(tmp_path, journal):
    calibrate(decay, journal=journal)
    (tmp_path / "notes.txt").write_text("a day's work\n" * 100)
    for path, statement in [
        (journal, "PRAGMA user_version = 2"),
        ("other.db", "CREATE TABLE t(x)"),
    ]:
        with closing(sqlite3.connect(tmp_path / path)) as database:
            database.execute(statement)
    for name, message in [("run.db", "version 2"), ("other.db", "not one"), ("notes.txt", "not a")]:
        before = (tmp_path / name).read_bytes()
        with pytest.raises(bh.InputError, match=message):
            calibrate(decay, journal=tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_a_mistake_at_the_start_does_not_claim_the_journal(tmp_path, journal):
    with pytest.raises(bh.InputError, match="starting values"):
        calibrate(toy.program(tmp_path, command=["false"]), journal=journal)
    with pytest.raises(bh.InputError, match="starting values"):
        calibrate([decay, decay], journal=journal)
    assert miss(calibrate(decay, journal=journal)) < 1e-12


@pytest.mark.parametrize("lasts", [1, 6, 9, 13])
def test_failures_in_an_outage_are_tried_again(journal, lasts):
    working = Counted()
    with pytest.raises(bh.ConvergenceError):
        calibrate(lambda **v: working(**v) if working.calls < lasts else 1 / 0, journal=journal)
    assert miss(calibrate(Counted(), journal=journal)) < 1e-5


def test_two_runs_share_a_journal(journal):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: calibrate(Counted(), journal=journal), range(2))
    assert first.params == second.params == calibrate(last := Counted(), journal=journal).params
    assert last.calls == 1
    with closing(sqlite3.connect(journal)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_the_best_parameters_are_on_disk_and_each_step_is_shown(tmp_path, journal, capsys):
    steps = []
    with pytest.raises(KeyboardInterrupt):
        bh.calibrate(Counted(12), TARGET, toy.START, journal=journal, callback=steps.append)
    best = json.loads((tmp_path / "run.best.json").read_text())
    assert best["rss"] <= steps[-1].cost
    assert best["rss"] == pytest.approx(np.sum((Counted()(**best["params"]) - TARGET) ** 2))
    lines = [line for line in capsys.readouterr().err.splitlines() if line.startswith(" ")]
    assert [int(line.split()[0]) for line in lines] == list(range(len(steps) + 1))
