"""Running real processes."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from calibration import toy
from calibration.toy import calibrate, miss

import betahat as bh
from betahat.models.external.outputs import Pattern


def test_only_the_folders_of_failed_runs_are_kept(tmp_path):
    work = tmp_path / "work"
    fit = calibrate(toy.program(tmp_path, "fussy"), workdir=work)
    assert miss(fit) < 1e-5
    assert fit.evaluations == len(toy.runs(tmp_path))
    failed = [line for _, line in toy.runs(tmp_path) if float(line.split()[1]) > 1.31]
    kept = list(work.iterdir())
    assert sorted((own / "input.txt").read_text().strip() for own in kept) == sorted(failed) != []
    assert any(str(own) in fit.notes[-1].message for own in kept)
    assert "found 24 numbers" in (kept[0] / "betahat-failure.txt").read_text()


def _alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _eventually(condition):
    deadline = time.monotonic() + toy.FOREVER / 2
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    return condition()


def test_the_time_limit_ends_children_too(tmp_path, monkeypatch):
    """One child has its own session, and one has lost its parent."""
    log, ready = tmp_path / "pids", tmp_path / "pids.ready"

    class TimerFromReady(threading.Timer):
        def run(self):
            _eventually(ready.exists)
            ready.unlink()
            super().run()

    monkeypatch.setattr(threading, "Timer", TimerFromReady)
    child = f'sleep {toy.FOREVER} & echo $! >> "$0"'
    script = f'setsid {child}; ({child}); : > "$0.ready"; wait'
    program = toy.program(tmp_path, command=["sh", "-c", script, log], timeout=0.05)
    with pytest.raises(bh.InputError, match=r"time limit of 0\.05 s \(see "):
        calibrate(program)
    pids = list(map(int, log.read_text().split()))
    assert len(pids) == 8
    assert _eventually(lambda: not any(map(_alive, pids)))


@pytest.fixture
def _heeding_ctrl_c():
    """A shell has SIGINT ignored by the jobs that it starts in the background."""
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, usual)


@pytest.mark.usefixtures("_heeding_ctrl_c")
@pytest.mark.parametrize("own_pool", [False, True])
@pytest.mark.parametrize("slow_start", [0, 0.3])
def test_ctrl_c_ends_the_programs_and_tidies_up(tmp_path, monkeypatch, own_pool, slow_start):
    """With a slow start, the interrupt comes before the program's process is on record."""
    popen = subprocess.Popen

    def start(*args, **options):
        process = popen(*args, **options)
        time.sleep(slow_start)
        return process

    monkeypatch.setattr(subprocess, "Popen", start)
    script = f'echo $$ > "$0"; kill -INT {os.getpid()}; sleep {toy.FOREVER}; echo end >> "$0"'
    program = toy.program(tmp_path, command=["sh", "-c", script, tmp_path / "pid"])
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(KeyboardInterrupt):
            calibrate(program, workdir=tmp_path / "work", executor=pool if own_pool else None)
        (pid,) = (tmp_path / "pid").read_text().split()
        assert not _alive(int(pid))
        assert not list((tmp_path / "work").iterdir())


def test_values_have_all_their_digits_and_arguments_meet_no_shell(tmp_path):
    seen = []

    def read(folder):
        seen.append((folder / "stdout.txt").read_text())
        raise ValueError("seen enough")

    echo = tmp_path / "echo"
    echo.write_text('#!/bin/sh\nprintf %s "$1"; cat\n')
    echo.chmod(0o755)
    templates = {"deck/in": "{{{x}}} {x:20.12f} {v[1]} {v[0]}"}
    program = bh.Program(["./echo", "$HOME; *"], [echo], templates, read, stdin="deck/in")
    with pytest.raises(bh.InputError, match="ValueError: seen enough"):
        calibrate(program, start={"x": 0.1 + 0.2, "v": [1, 2e-30]})
    assert seen[0] == "$HOME; *{0.30000000000000004}       0.300000000000 2e-30 1.0"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"command": "mopac water.mop"}, "list of strings"),
        ({"command": ["no-such-program"]}, "no-such-program could not be started"),
        ({"command": [sys.executable, "-Sc", "raise SystemExit('no')"]}, r"exit status 1 \(no\)"),
        ({"command": ["true"]}, "did not write output.txt"),
        ({"files": ["absent.txt"]}, "absent.txt does not exist"),
        ({"templates": {"times.txt": "{a}{k}{c}"}}, "Two of the files"),
        ({"templates": {"../input.txt": "{a}"}}, "in the folder of a run"),
        ({"templates": {"input.txt": "{a} {k}"}}, "No template has {c}"),
        ({"templates": {"input.txt": "{a.__class__}"}}, "the parameters are a, k and c"),
        ({"templates": {"input.txt": "{a!r}"}}, "more than a name"),
        ({"templates": {"input.txt": "{a:9999999999}"}}, "more than a name"),
        ({"templates": {"input.txt": "{a:.3f}"}}, "too few digits"),
        ({"templates": {"input.txt": "{a"}}, "for a brace"),
        ({"timeout": 0}, "positive number"),
        ({"read": None}, "read must be"),
    ],
)
def test_mistakes_are_named(tmp_path, changes, message):
    with pytest.raises(bh.InputError, match=message):
        calibrate(toy.program(tmp_path, **changes))


@pytest.mark.parametrize("option", [{"journal": True}, {"workdir": 3}, {"fixed": ["c"]}])
def test_options_of_the_wrong_kind_are_named(option):
    with pytest.raises(bh.InputError, match=f"^{next(iter(option))} "):
        calibrate(toy.decay, **option)


def test_fortran_numbers_are_read(tmp_path):
    (tmp_path / "out").write_bytes(b"\xb0 E=-0.15D+02\r\nE=1.5-102\nE=2.d0\nE=3e1\n")
    assert list(Pattern("out", r"E=(\S+)", 4)(tmp_path)) == [-15, 1.5e-102, 2, 30]
    reader = pickle.loads(pickle.dumps(Pattern("out", r"E=(\S+)", 4, relative_to=3)))
    assert list(reader(tmp_path)) == [-17, -2, 28]


def test_a_fit_can_be_written_as_the_programs_input(tmp_path):
    toy.program(tmp_path).write(tmp_path / "best", toy.TRUTH)
    assert os.listdir(tmp_path / "best") == ["input.txt"]  # noqa: PTH208
    assert (tmp_path / "best/input.txt").read_text() == "2.0 1.3 0.5\n"
