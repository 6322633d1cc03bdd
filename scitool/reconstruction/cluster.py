"""Spreading snapshots over a Dask cluster."""

import logging
import os
import uuid
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster, WorkerPlugin, get_worker

from scitool.core.arrays import Floats
from scitool.core.errors import ScitoolError, UnfinishedError
from scitool.reconstruction.method import Method, MethodSettings
from scitool.reconstruction.stream import Numbered, Pipeline, Solved

_CONNECT_SECONDS = 10
_WORKER_WAIT_SECONDS = 600
_IN_FLIGHT_PER_WORKER = 3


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
            client = stack.enter_context(Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError) as error:
            raise UnfinishedError(
                f"No Dask scheduler answers at {scheduler} ({error}). Start one with `dask scheduler`, "
                "or use --workers N."
            ) from error
        yield client


def run_on(
    client: Client, pipeline: Pipeline, settings: MethodSettings, images: Iterable[Numbered]
) -> Generator[Solved, None, None]:
    """As `Pipeline.run`, in order. Only a few snapshots a worker are in flight."""
    plugin = f"scitool-{uuid.uuid4().hex}"
    in_flight: deque[Any] = deque()

    def collect() -> Solved:
        outcome = in_flight.popleft().result()
        if isinstance(outcome, ScitoolError):
            raise outcome
        return outcome

    try:
        client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
        client.register_plugin(_Solver(pipeline, settings), name=plugin)
        for count, (number, raw) in enumerate(images):
            if count % 16 == 0:
                room = _IN_FLIGHT_PER_WORKER * max(1, len(client.nthreads()))
            in_flight.append(client.submit(_solve_on_worker, plugin, number, raw, pure=False, priority=-number))
            while len(in_flight) >= room:
                yield collect()
        while in_flight:
            yield collect()
    except (KilledWorker, CancelledError, OSError, ImportError) as error:
        raise UnfinishedError(
            f"The cluster failed: {type(error).__name__}, {str(error)[:200]}. Check that its workers run, have this "
            "version of scitool and enough memory, then continue with --resume."
        ) from error
    finally:
        in_flight.clear()
        if client.status == "running" and client.scheduler:
            client.unregister_worker_plugin(plugin)
