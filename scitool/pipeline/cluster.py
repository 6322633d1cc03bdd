"""Spreading snapshots over a Dask cluster."""

import logging
import os
import pkgutil
import time
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
from distributed import Client, LocalCluster, WorkerPlugin, get_worker

from scitool import __version__
from scitool.core.arrays import Floats
from scitool.core.errors import ScitoolError, UnfinishedError, warn
from scitool.methods.method import Method, MethodSettings
from scitool.pipeline.stream import Numbered, Pipeline, Solved

_CONNECT_SECONDS = 10
_WORKER_WAIT_SECONDS = 600
_IN_FLIGHT_PER_WORKER = 3
_POLL_SECONDS = 2
_WORKERLESS_SECONDS = 30  # Time for a worker that died to be restarted.


class _Solver(WorkerPlugin):
    """A plugin reaches each worker once, also one that joins or restarts later."""

    def __init__(self, pipeline: Pipeline, settings: MethodSettings) -> None:
        self._pipeline, self._settings = pipeline, settings
        self._method: Method | None = None

    def solve(self, number: int, raw: Floats) -> Solved:
        self._method = self._method or self._settings.build()
        return next(self._pipeline.run(self._method, [(number, raw)]))


def _solve_on_worker(plugin: str, number: int, raw: Floats) -> Solved | ScitoolError:
    solver: Any = get_worker().plugins[plugin]
    try:
        return solver.solve(number, raw)
    except ScitoolError as error:  # Returned, so that the worker logs no traceback.
        return error


@contextmanager
def connect(scheduler: str | None, workers: int | None) -> Iterator[Client]:
    """To a scheduler, or to new workers on this machine that share its cores."""
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "10GB"}))
        # Its log is tracebacks of what is reported here in one message.
        logging.disable(logging.CRITICAL)
        stack.callback(logging.disable, logging.NOTSET)
        if workers:
            threads = os.environ.get("OMP_NUM_THREADS") or str(max(1, dask.system.CPU_COUNT // workers))
            limits = {f"{library}_NUM_THREADS": threads for library in ("OMP", "MKL", "NUMBA")}
            limits["MALLOC_TRIM_THRESHOLD_"] = str(2**26)  # Dask's own value costs a page fault for every array.
            stack.enter_context(dask.config.set({"distributed.nanny.pre-spawn-environ": limits}))
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
            scheduler = stack.enter_context(cluster).scheduler_address
        try:
            client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UnfinishedError(
                f"No Dask scheduler answers at {scheduler} ({error}). Start one with `dask scheduler`, "
                "or use --workers N."
            ) from error
        stack.callback(_quietly, client.close)
        with _cluster_faults():
            _check_installed(client)
        yield client


def _quietly(call: Callable[..., object], *arguments: object) -> None:
    """Tidying up after a scheduler that may be gone."""
    with suppress(Exception):
        call(*arguments)


@contextmanager
def _cluster_faults() -> Iterator[None]:
    try:
        yield
    except ScitoolError:
        raise
    except (Exception, CancelledError) as error:  # Dask has no base class for them.
        raise UnfinishedError(
            f"The cluster failed: {type(error).__name__}, {str(error)[:200]}. Check that its scheduler and workers "
            "run, and have this version of scitool and enough memory."
        ) from error


def _check_installed(client: Client) -> None:
    """Through a function of Python's own, since ours could not even be unpacked where scitool is missing."""
    remedy = f"Install scitool {__version__} wherever the scheduler and the workers run."
    if not client.nthreads():
        warn(f"The cluster has no worker yet. Waiting for one, for up to {_WORKER_WAIT_SECONDS // 60} minutes.")
    for name, run in (("scheduler", client.run_on_scheduler), ("worker", client.run)):
        if name == "worker":
            client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
        try:
            answer = run(pkgutil.resolve_name, "scitool:__version__")
        except (ImportError, AttributeError):
            raise UnfinishedError(f"The cluster's {name} cannot import scitool. {remedy}") from None
        if others := set(answer.values() if name == "worker" else [answer]) - {__version__}:
            raise UnfinishedError(f"The cluster's {name} has scitool {others.pop()}. {remedy}")


def _wait_for(future: Any, client: Client) -> Any:
    """Dask itself would wait for ever for a worker to come."""
    last_seen = time.monotonic()
    while True:
        with suppress(TimeoutError):
            return future.result(_POLL_SECONDS)
        if client.nthreads():
            last_seen = time.monotonic()
        elif time.monotonic() - last_seen > _WORKERLESS_SECONDS:
            raise UnfinishedError(f"The cluster has had no worker for {_WORKERLESS_SECONDS} seconds. Start one.")


def run_on(
    client: Client, pipeline: Pipeline, settings: MethodSettings, images: Iterable[Numbered]
) -> Generator[Solved, None, None]:
    """As `Pipeline.run`, in order. Only a few snapshots a worker are in flight."""
    plugin = f"scitool-{uuid.uuid4().hex}"
    in_flight: deque[Any] = deque()

    def collect() -> Solved:
        outcome = _wait_for(in_flight.popleft(), client)
        if isinstance(outcome, ScitoolError):
            raise outcome
        return outcome

    try:
        with _cluster_faults():
            client.register_plugin(_Solver(pipeline, settings), name=plugin)
            for count, (number, raw) in enumerate(images):
                if count % 16 == 0:
                    room = _IN_FLIGHT_PER_WORKER * max(1, len(client.nthreads()))
                in_flight.append(client.submit(_solve_on_worker, plugin, number, raw, pure=False, priority=-number))
                while len(in_flight) >= room:
                    yield collect()
            while in_flight:
                yield collect()
    finally:
        in_flight.clear()
        if client.status == "running":
            _quietly(client.unregister_worker_plugin, plugin)
