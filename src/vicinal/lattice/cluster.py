"""Running a pass over the tiles on dask.distributed."""

import io
import pickle
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pkgutil import resolve_name
from typing import Any, TypeVar

from numba.core.dispatcher import Dispatcher

from vicinal.errors import ClusterError, InputError, import_extra

T = TypeVar("T")

_MOST_TASKS = 1024
_RETRIES = 2
_PATIENCE = 15  # seconds

# Starts work on an item, and returns what waits for its result.
Starter = Callable[[Any], Callable[[], Any]]


@contextmanager
def connected(address: str | None) -> Iterator["Cluster | None"]:
    if address is None:
        yield None
        return
    distributed = import_extra("distributed", "dask", "--scheduler")
    # One that fails to connect must be closed too, or it ends the process with a traceback.
    client = object.__new__(distributed.Client)
    try:
        try:
            client.__init__(address, timeout=_PATIENCE, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address} ({error}). Start one, or check the "
                "address. The same command then resumes any work that was stopped."
            ) from error
        yield Cluster(client)
    finally:
        with suppress(OSError, CancelledError):  # when the scheduler is gone
            client.close()


@contextmanager
def cluster_of_task() -> Iterator["Cluster | None"]:
    """Yield the cluster that runs the calling Dask task, if one does."""
    distributed = sys.modules.get("distributed")
    try:
        worker = distributed and distributed.get_worker()
    except ValueError:
        worker = None
    if distributed is None or worker is None:
        yield None
        return
    with distributed.worker_client() as client:
        yield Cluster(client)


class Cluster:
    """A client's workers. They must run the same Vicinal, and see the scratch folder."""

    def __init__(self, client: Any) -> None:
        self.client, self.address = client, client.scheduler.address

    def check(self, folder: Any) -> None:
        with self._talking():
            seen = self.client.submit(folder.exists, pure=False)
        if not self._result(seen):
            raise InputError(
                f"The cluster's workers don't see {folder}. Put the output, or Dask's "
                "temporary-directory, on a file system that they share."
            )

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        """Yield the results in order. The graph has a task for each batch of the items."""
        shared, batches = self._shared(function), batched(items, _MOST_TASKS)
        with self._talking():
            futures = self.client.map(_run, batches, function=shared, pure=False, retries=_RETRIES)
        try:
            for future in futures:
                yield from self._result(future)
        finally:
            with suppress(ClusterError), self._talking():
                self.client.cancel(futures)

    @property
    def threads(self) -> int:
        with self._talking():
            return sum(self.client.nthreads().values())

    def starter(self, function: Callable[[Any], Any]) -> Starter:
        """Return a way to start ``function`` on one item at a time, which travels to its worker."""
        shared = self._shared(function)

        def start(item: Any) -> Callable[[], Any]:
            sent = _pickled(item)
            with self._talking():
                future = self.client.submit(_run_on, sent, shared, pure=False, retries=_RETRIES)
            return partial(self._result, future)

        return start

    def _shared(self, function: Callable[[Any], Any]) -> Any:
        """Send a function once. As a task's result, it survives the loss of any worker."""
        pickled = _pickled(function)
        with self._talking():
            return self.client.submit(bytes, pickled, pure=False)

    def _result(self, future: Any) -> Any:
        with self._talking():
            # A task that is sent just as the scheduler goes would be waited for without end.
            for seconds in count(1):
                with suppress(TimeoutError):
                    error = future.exception(timeout=1)
                    break
                self._check_connection()
                if seconds == _PATIENCE and not self.client.nthreads():
                    warnings.warn(f"Waiting for workers at {self.address}.", stacklevel=1)
            if error is None:
                return future.result()
        if isinstance(error, sys.modules["distributed"].KilledWorker):
            raise ClusterError(
                f"The workers at {self.address} kept dying. Check their logs and their memory."
            ) from error
        raise error

    @contextmanager
    def _talking(self) -> Iterator[None]:
        """Dask reports a lost scheduler with errors of many types, down to a bare Exception."""
        try:
            self._check_connection()
            yield
        except Exception as error:
            if self.client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            raise ClusterError(
                f"The Dask scheduler at {self.address} was lost. Start it and its workers again."
            ) from error

    def _check_connection(self) -> None:
        if self.client.status != "running":
            raise ConnectionError(f"the client is {self.client.status}")


def batched(items: Sequence[T], most: int) -> list[Sequence[T]]:
    size = max(-(-len(items) // most), 1)
    return [items[start : start + size] for start in range(0, len(items), size)]


def _run(batch: Sequence[Any], function: bytes) -> list[Any]:
    return list(map(pickle.loads(function), batch))


def _run_on(item: bytes, function: bytes) -> Any:
    return pickle.loads(function)(pickle.loads(item))


def _pickled(thing: Any) -> bytes:
    cloudpickle = import_extra("cloudpickle", "dask", "Running on a cluster")

    class Pickler(cloudpickle.Pickler):  # type: ignore[name-defined]
        def reducer_override(self, value: Any) -> Any:
            # By name, a kernel comes from the worker's cache; by value, it would be compiled again.
            if isinstance(value, Dispatcher) and value.__module__.startswith("vicinal."):
                return resolve_name, (f"{value.__module__}:{value.py_func.__name__}",)
            return super().reducer_override(value)

    file = io.BytesIO()
    Pickler(file).dump(thing)
    return file.getvalue()
