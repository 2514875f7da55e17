"""Batches, and the executors that run them."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from threading import Barrier

import pytest
from calibration import toy
from calibration.toy import START, calibrate, decay, miss

import betahat as bh
from betahat.cli.main import main

#: Dask leaves sockets and threads for the garbage collector.
untidy = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


def test_a_jacobian_is_one_batch():
    together = Barrier(3, timeout=toy.FOREVER)

    def meeting(**values):
        if sum(values[name] != START[name] for name in START) == 1:
            together.wait()
        return decay(**values)

    with ThreadPoolExecutor(3) as pool:
        assert toy.codes(calibrate(meeting, executor=pool)) == ["noise_floor"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_process_pool(tmp_path):
    with ProcessPoolExecutor(2, get_context("fork")) as pool:
        assert miss(calibrate(toy.program(tmp_path), executor=pool)) < 1e-5
        with pytest.raises(bh.InputError, match="pickle"):
            calibrate(lambda **values: decay(**values), executor=pool)
    with pytest.raises(bh.InputError, match="must be a concurrent"):
        calibrate(decay, executor=4)


@untidy
def test_dask_with_a_worker_that_is_killed(tmp_path, capsys):
    distributed = pytest.importorskip("distributed")
    pattern, parent, mark = toy.program(tmp_path).read, os.getpid(), tmp_path / "killed"
    log = tmp_path / "runs.log"

    def fatal(folder):
        if len(log.read_text().splitlines()) > 6 and not mark.exists() and os.getpid() != parent:
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return pattern(folder)

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **local) as cluster, cluster.get_client() as client:
        fit = calibrate(toy.program(tmp_path, read=fatal), executor=client, workdir=tmp_path)
        assert mark.exists()
        assert str(parent) not in dict(toy.runs(tmp_path))
        assert toy.codes(fit) == ["noise_floor"]
        job = toy.job(tmp_path, more=f'[cluster]\nscheduler = "{cluster.scheduler_address}"')
        client.wait_for_workers(2)  # a cluster does not close cleanly while one is starting
        assert main(["calibrate", str(job), "--json"]) == 0
    assert miss(fit) < 1e-5
    assert json.loads(capsys.readouterr().out)["params"] == dict(fit.params)


@pytest.mark.skipif(not find_spec("dask_jobqueue"), reason="dask-jobqueue is not installed")
def test_a_queue_whose_jobs_run_here(tmp_path, monkeypatch):
    stand_ins = {
        "sbatch": 'cp "$1" job.sh; setsid bash job.sh >/dev/null 2>&1 & echo $!',
        "scancel": 'kill -9 -"$1"',
    }
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    cluster = f"""
[cluster]
system = "slurm"
[cluster.options]
cores = 1
memory = "1GB"
queue = "short"
nanny = false
python = "{sys.executable}"
worker_extra_args = ["--host", "127.0.0.1", "--no-dashboard"]
scheduler_options = {{ host = "127.0.0.1" }}
"""
    command = [sys.executable, "-m", "betahat", "calibrate", toy.job(tmp_path, more=cluster)]
    done = subprocess.run(
        [*command, "--json"], capture_output=True, check=True, timeout=toy.FOREVER
    )
    assert json.loads(done.stdout)["params"] == pytest.approx(toy.TRUTH, rel=1e-5)
    assert not list(tmp_path.glob(".dask-jobqueue*"))
    script = (tmp_path / "job.sh").read_text()
    assert "#SBATCH -p short" in script
    assert "tls://127.0.0.1" in script

    (tmp_path / "sbatch").write_text("#!/bin/sh\necho invalid partition >&2; exit 1\n")
    refused = subprocess.run(command, capture_output=True, text=True, timeout=toy.FOREVER)
    assert refused.returncode == 2
    assert "invalid partition" in refused.stderr.rpartition("betahat: Cannot start workers")[2]
