"""Threads, processes, files larger than a chunk, interruption, and a real Dask cluster."""

import multiprocessing
import os
import signal
import threading
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from batches.curves import START, X, peak, peaks, quietly

import betahat as bh
from betahat.inference.batches import runner
from betahat.models.batches import rows

Y = peaks(1500)[0]
Y[::50], Y[7, ::2] = np.random.default_rng(0).normal(size=(30, len(X))), np.nan


def figures(**options):
    batch = quietly(bh.fit_many, peak, X, Y, START, **options)
    return np.hstack([batch.params, batch.stderr])


def test_results_do_not_depend_on_how_the_work_is_divided(monkeypatch):
    alone = figures(threads=1)
    np.testing.assert_array_equal(figures(threads=3), alone)
    monkeypatch.setattr(rows, "CHUNK_CELLS", 3000)
    np.testing.assert_array_equal(figures(threads=2), alone)


@pytest.mark.filterwarnings("ignore::betahat.FitWarning")
def test_calls_from_several_threads():
    def fit(shift):
        return bh.fit_many(lambda x, a, m, s, c: peak(x - shift, a, m, s, c), X + shift, Y, START)

    with ThreadPoolExecutor(3) as pool:
        first, *others = (batch.params["m"][1:50] for batch in pool.map(fit, [0.0, 1.0, 2.0]))
    np.testing.assert_allclose(others, [first] * 2, atol=1e-9)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("kind", ["fork", "spawn"])
def test_other_processes(kind):
    expected = figures()
    with ProcessPoolExecutor(1, multiprocessing.get_context(kind)) as pool:
        np.testing.assert_array_equal(pool.submit(figures, threads=2).result(120), expected)
        np.testing.assert_array_equal(figures(executor=pool), expected)


def test_a_memmap_is_never_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "CHUNK_CELLS", 2**14)
    x = np.linspace(-5, 5, 1000)
    y, truth = peaks(2000, x)
    np.save(tmp_path / "stack.npy", y.astype(np.float32).reshape(40, 50, -1))
    stack = np.load(tmp_path / "stack.npy", mmap_mode="r")
    bh.fit_many(peak, x, stack[0], START)
    tracemalloc.start()
    batch = bh.fit_many(peak, x, stack, START, threads=2)
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert most < stack.nbytes / 2
    np.testing.assert_allclose(batch.params["m"].ravel(), truth[:, 1], atol=0.03)
    assert batch[39, 49].params["m"] == batch.params["m"][39, 49]


def test_a_long_run_shows_progress_and_stops_on_ctrl_c(monkeypatch, capsys):
    monkeypatch.setattr(runner, "_PATIENCE", 0)
    figures()
    stack, threads = np.broadcast_to(Y, (1000, *Y.shape)), threading.active_count()
    timer = threading.Timer(0.6, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        bh.fit_many(peak, X, stack, START, threads=2)
    timer.join()
    assert "/1.50M" in capsys.readouterr().err
    assert not [t for t in threading.enumerate()[threads:] if "ThreadPool" in t.name]


def compilations():
    from betahat.compiler.routine import routine_for

    return routine_for.cache_info().misses


class Assassin:
    """An executor that kills one of the cluster's workers while later chunks are under way."""

    def __init__(self, client):
        self.executor, self.submitted = client.get_executor(pure=False), []
        self.victim = next(iter(client.run(os.getpid).values()))

    def submit(self, *task):
        self.submitted.append(self.executor.submit(*task))
        if len(self.submitted) == 30:
            self.submitted[5].result(120)
            os.kill(self.victim, signal.SIGKILL)
        return self.submitted[-1]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_dask_cluster_that_loses_a_worker():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    impatient = pytest.importorskip("dask").config.set({"distributed.comm.timeouts.connect": "2s"})
    with (
        impatient,
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster) as client,
    ):
        assassin = Assassin(client)
        np.testing.assert_array_equal(figures(executor=assassin), figures())
        assert assassin.victim not in client.run(os.getpid).values()
        assert max(client.run(compilations).values()) == 1
        roots = bh.solve_many(lambda x, a: x**2 - a, 1.0, args=([4, 9],), executor=client)
        np.testing.assert_allclose(roots.params["p0"], [2, 3])
