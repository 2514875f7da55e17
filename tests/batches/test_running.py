"""Threads, processes, files larger than a chunk, interruption, and a real Dask cluster."""

import multiprocessing
import os
import signal
import threading
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait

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
        np.testing.assert_array_equal(pool.submit(figures, threads=2).result(), expected)
        np.testing.assert_array_equal(figures(executor=pool), expected)
        with pytest.raises(bh.InputError, match="able to pickle"):
            bh.fit_many(lambda x, a: a * x, X, Y, [1], executor=pool)


def test_a_memmap_is_never_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "CHUNK_CELLS", 2**14)
    x = np.linspace(-5, 5, 1000)
    y, truth = peaks(2000, x)
    np.save(tmp_path / "stack.npy", y.astype(np.float32).reshape(40, 50, -1))
    stack = np.load(tmp_path / "stack.npy", mmap_mode="r")
    bh.fit_many(peak, x, stack, START)  # so that no import or compilation is counted
    tracemalloc.start()
    batch = bh.fit_many(peak, x, stack, START, threads=2, progress=False)
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert most < stack.nbytes / 2
    np.testing.assert_allclose(batch.params["m"].ravel(), truth[:, 1], atol=0.03)
    assert batch[39, 49].params["m"] == batch.params["m"][39, 49]


def test_a_long_run_shows_progress_and_stops_on_ctrl_c(monkeypatch, capsys):
    stack, before = np.broadcast_to(Y, (1000, *Y.shape)), set(threading.enumerate())
    read, chunks, waits = rows.Rows.read, [], iter(range(5))

    def interrupted_wait(futures, timeout):
        if next(waits, None) is None:
            raise KeyboardInterrupt
        return wait(futures)

    monkeypatch.setattr("betahat.core.progress._DELAY", -1)
    monkeypatch.setattr(runner, "wait", interrupted_wait)
    monkeypatch.setattr(rows.Rows, "read", lambda *call: chunks.append(call[1]) or read(*call))
    with pytest.raises(KeyboardInterrupt):
        bh.fit_many(peak, X, stack, START, threads=2)
    assert "/1.50M" in capsys.readouterr().err
    assert sum(len(index) > 1 for index in chunks) <= 5 + 4  # those finished, and those under way
    assert not [t for t in set(threading.enumerate()) - before if "ThreadPool" in t.name]


def compilations():
    from betahat.compiler.routine import routine_for

    return routine_for.cache_info().misses


def fatal_at_first(mark, job, chunk):
    if not mark.exists():
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return job(chunk)


class Assassin:
    """An executor whose tenth chunk kills the first worker that takes it up."""

    def __init__(self, client, mark):
        self.executor, self.mark, self.submitted = client.get_executor(pure=False), mark, []

    def submit(self, *task):
        if len(self.submitted) == 9:
            wait(self.submitted)  # or Dask would spend half a minute asking it for their results
            task = fatal_at_first, self.mark, *task
        self.submitted.append(self.executor.submit(*task))
        return self.submitted[-1]


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_dask_cluster_that_loses_a_worker(tmp_path):
    distributed = pytest.importorskip("distributed")
    expected, mark = figures(), tmp_path / "killed"
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **local) as cluster, cluster.get_client() as client:
        np.testing.assert_array_equal(figures(executor=Assassin(client, mark)), expected)
        assert mark.exists()
        client.wait_for_workers(2)  # a cluster does not close cleanly while one is starting
        assert max(client.run(compilations).values()) == 1
        roots = bh.solve_many(lambda x, a: x**2 - a, 1.0, args=([4, 9],), executor=client)
        np.testing.assert_allclose(roots.params["p0"], [2, 3])
