"""Spreading snapshots over a Dask cluster."""

import logging
import os
import pkgutil
import time
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

import dask
from distributed import Client, LocalCluster, Security, WorkerPlugin, get_worker

from scitool import __version__
from scitool.camera.stack import Stack
from scitool.core.errors import ScitoolError, UnfinishedError, warn
from scitool.methods.method import Method, MethodSettings
from scitool.pipeline.stream import Numbered, Solved, Stream, read_windows

_CONNECT_SECONDS = 10
_WORKER_WAIT_SECONDS = 600
_IN_FLIGHT_PER_WORKER = 3
_POLL_SECONDS = 2
_WORKERLESS_SECONDS = 30  # Time for a worker that died to be restarted.


class _Hardware(NamedTuple):
    """A worker's device, and the method's settings as they are there, such as its precision."""

    device: str | None
    description: dict[str, Any]


class _Solver(WorkerPlugin):
    """This plugin takes the stream and the method to each worker once, also to one that joins or restarts later."""

    def __init__(self, stream: Stream, settings: MethodSettings) -> None:
        self._stream, self._settings = stream, settings
        self._method: Method | None = None

    def solve(self, window: list[Numbered]) -> tuple[list[Solved], _Hardware]:
        self._method = self._method or self._settings.build()
        solved = list(self._stream.solve_windows(self._method, [window]))
        return solved, _Hardware(self._method.device, self._settings.describe())


def _solve_on_worker(plugin: str, window: list[Numbered]) -> tuple[list[Solved], _Hardware] | ScitoolError:
    solver: Any = get_worker().plugins[plugin]
    try:
        return solver.solve(window)
    except ScitoolError as error:  # Returned, so that the worker logs no traceback.
        return error


def _hardware_of_worker(settings: MethodSettings) -> _Hardware | ScitoolError:
    try:
        return _Hardware(settings.build().device, settings.describe())
    except ScitoolError as error:
        return error


@contextmanager
def connect(scheduler: str | None, workers: int | None) -> Iterator[Client]:
    """Connect to a scheduler, or start workers on this machine that share its cores and connect to them."""
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "10GB"}))
        # Its log is tracebacks of what is reported here in one message.
        logging.disable(logging.CRITICAL)
        stack.callback(logging.disable, logging.NOTSET)
        security = None
        if workers:
            security = _one_time_certificate()
            threads = os.environ.get("OMP_NUM_THREADS") or str(max(1, dask.system.CPU_COUNT // workers))
            limits = {f"{library}_NUM_THREADS": threads for library in ("OMP", "MKL", "NUMBA")}
            limits["MALLOC_TRIM_THRESHOLD_"] = str(2**26)  # Dask's own value costs a page fault for every array.
            stack.enter_context(dask.config.set({"distributed.nanny.pre-spawn-environ": limits}))
            # Dask always opens HTTP ports, which ask for no certificate. With no routes, they serve nothing.
            stack.enter_context(
                dask.config.set({f"distributed.{role}.http.routes": [] for role in ("scheduler", "worker")})
            )
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                security=security,
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
            scheduler = stack.enter_context(cluster).scheduler_address
        try:
            client = Client(scheduler, security=security, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UnfinishedError(
                f"No Dask scheduler answers at {scheduler} ({error}). Start one with `dask scheduler`, "
                "or use --workers N."
            ) from error
        stack.callback(_quietly, client.close)
        with _cluster_faults():
            _check_installed(client)
        yield client


def _one_time_certificate() -> Security:
    """Return a new key for local workers. Without one, any user of the machine could run code through their ports."""
    try:
        return Security.temporary()
    except ImportError:
        raise ScitoolError("Local workers need a key to keep other users out. Run: pip install cryptography") from None


def _quietly(call: Callable[..., object], *arguments: object) -> None:
    """Make a call that tidies up, and ignore its failure: the scheduler may be gone."""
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
    """Check each machine's scitool with a function of Python's own, since ours cannot be unpickled without it."""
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
    """Return a task's result, or raise the error that it returned. Dask alone would wait for ever for a worker."""
    last_seen = time.monotonic()
    while True:
        with suppress(TimeoutError):
            if isinstance(outcome := future.result(_POLL_SECONDS), ScitoolError):
                raise outcome
            return outcome
        if client.nthreads():
            last_seen = time.monotonic()
        elif time.monotonic() - last_seen > _WORKERLESS_SECONDS:
            raise UnfinishedError(f"The cluster has had no worker for {_WORKERLESS_SECONDS} seconds. Start one.")


class ClusterExecutor:
    """This executor runs a method on a cluster's workers, and keeps track of the hardware that they use."""

    def __init__(self, client: Client, settings: MethodSettings) -> None:
        self._client, self._settings = client, settings
        with _cluster_faults():
            asked = [
                client.submit(_hardware_of_worker, settings, workers=each, allow_other_workers=bool(each), pure=False)
                for each in list(client.nthreads()) or [None]
            ]
            self._hardware: list[_Hardware] = [_wait_for(each, client) for each in asked]

    @property
    def device(self) -> str | None:
        """Return the workers' device, or all their devices if they differ."""
        return _merged([each.device for each in self._hardware])

    def describe(self) -> dict[str, Any]:
        """Return the method's settings on the workers. One that differs among them lists all its values."""
        keys = dict.fromkeys(key for each in self._hardware for key in each.description)
        return {key: _merged([each.description.get(key) for each in self._hardware]) for key in keys}

    def solve(self, stream: Stream, raw: Stack, numbers: range) -> Generator[Solved, None, None]:
        """Read these snapshots from `raw`, and yield their frames in order. Each task is one window of them."""
        windows = read_windows(raw, stream.windows.covering(numbers, len(raw)))
        return stream.merged(self._solve_windows(stream, windows), numbers, len(raw))

    def _solve_windows(self, stream: Stream, windows: Iterator[list[Numbered]]) -> Generator[Solved, None, None]:
        """Yield the frames of each window's snapshots in order. Only a few windows a worker are in flight."""
        client, plugin = self._client, f"scitool-{uuid.uuid4().hex}"
        in_flight: deque[Any] = deque()
        try:
            with _cluster_faults():
                client.register_plugin(_Solver(stream, self._settings), name=plugin)
                for count, window in enumerate(windows):
                    if count % 16 == 0:
                        room = (_IN_FLIGHT_PER_WORKER if len(window) == 1 else 2) * max(1, len(client.nthreads()))
                    task = client.submit(_solve_on_worker, plugin, window, pure=False, priority=-count)
                    in_flight.append(task)
                    while len(in_flight) >= room:
                        yield from self._collect(in_flight.popleft())
                while in_flight:
                    yield from self._collect(in_flight.popleft())
        finally:
            in_flight.clear()
            if client.status == "running":
                _quietly(client.unregister_worker_plugin, plugin)

    def _collect(self, task: Any) -> list[Solved]:
        solved, hardware = _wait_for(task, self._client)
        if hardware not in self._hardware:  # A worker that joined later.
            self._hardware.append(hardware)
        return solved


def _merged(values: list[Any]) -> Any:
    """Return the value that all share, or else the different ones as one text."""
    return values[0] if values.count(values[0]) == len(values) else " and ".join(sorted(set(map(str, values))))
