"""`betahat calibrate`."""

from __future__ import annotations

import argparse
import signal
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from betahat.cli import options
from betahat.core.errors import ConvergenceError, InputError

if TYPE_CHECKING:
    from betahat.cli.job import Cluster
    from betahat.results.fit import Fit

_FIELDS = "params stderr converged cov rss r2 nobs dof evaluations backend notes"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", type=Path, help="a TOML file; the same command resumes the job")
    options.add_parameter_options(parser)
    parser.add_argument("--journal", type=Path, metavar="FILE", help="record evaluations here")
    parser.add_argument("--quiet", action="store_true", help="print no line for each step")


def run(arguments: argparse.Namespace) -> None:
    from betahat.cli.job import Job
    from betahat.core.options import check_names
    from betahat.estimators.calibrate import calibrate

    job = Job(arguments.job)
    given = job.arguments
    check_names("--start", start := options.values("--start", arguments.start), given["start"])
    given["start"] |= start
    given["bounds"] |= options.bounds(arguments.bounds) or {}
    given["journal"] = arguments.journal or given["journal"]
    with ExitStack() as stack:
        # `kill` is taken like Ctrl-C, so that the programs that are running end too.
        usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, usual)
        if not given["workdir"].exists():
            stack.callback(_remove_if_empty, given["workdir"])
        executor = job.cluster and (job.cluster.scheduler or _queue(job.cluster, job.folder, stack))
        try:
            result = calibrate(**given, executor=executor, progress=not arguments.quiet)
        except ConvergenceError as error:
            _show(error.result, arguments)
            raise
        _show(result, arguments)


def _queue(cluster: Cluster, shared: Path, stack: ExitStack) -> Any:
    """Start a Dask cluster in Slurm's or PBS's queue. Its nodes must see the `shared` folder."""
    from betahat.models.executors import cluster_module

    kind = getattr(cluster_module("dask_jobqueue"), f"{cluster.system}".upper() + "Cluster")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # its import makes Ctrl-C exit with 0
    # Without TLS, anyone on the cluster's network could run code as this user.
    settings = {"security": True, "shared_temp_directory": str(shared), **cluster.options}
    scheduler = {"dashboard_address": "127.0.0.1:0", **settings.pop("scheduler_options", {})}
    try:
        started = stack.enter_context(kind(scheduler_options=scheduler, **settings))
        started.sync(_submit, started, cluster.jobs)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"Cannot start workers with {cluster.system}: {error}") from None
    started.adapt(minimum_jobs=cluster.jobs, maximum_jobs=cluster.jobs)  # replaces lost jobs
    return started


async def _submit(started: Any, jobs: int) -> None:
    """Wait for the queue to take the jobs. Left to itself, Dask would only log a refusal."""
    from distributed import Status

    started.scale(jobs=jobs)
    try:
        await started
    finally:
        for job in started.workers.values():
            if job.status == Status.created:  # or closing the cluster would trip over it
                job.status = Status.failed


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _show(result: Fit, arguments: argparse.Namespace) -> None:
    if arguments.json:
        options.print_json(result, *_FIELDS.split())
    else:
        print(result.summary())
