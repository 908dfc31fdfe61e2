"""Running a pass over the tiles on dask.distributed."""

import io
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from pkgutil import resolve_name
from typing import Any

from numba.core.dispatcher import Dispatcher

from vicinal._errors import InputError, import_extra

_PURPOSE = "Running on a cluster"
_RETRIES = 2


class Cluster:
    """A client's workers. They must run the same Vicinal, and see the scratch folder."""

    def __init__(self, client: Any) -> None:
        self.client = client

    @classmethod
    def current(cls) -> "Cluster | None":
        """Return the cluster that Dask would compute on, if there is one."""
        distributed = sys.modules.get("distributed")
        try:
            return None if distributed is None else cls(distributed.Client.current())
        except ValueError:
            return None

    def check(self, folder: Any) -> None:
        if not self.client.submit(folder.exists, pure=False).result():
            raise InputError(
                f"The cluster's workers don't see {folder}. Put the output, or Dask's "
                "temporary-directory, on a file system that they share."
            )

    def map(self, function: Callable[[Any], Any], batches: Sequence[Any]) -> Iterator[Any]:
        """Yield the results in order. The graph has a task a batch, and the function once."""
        # As a task's result, and not scattered data, it survives the loss of any worker.
        shared = self.client.submit(bytes, _pickled(function), pure=False)
        futures = self.client.map(_run, batches, pickled=shared, pure=False, retries=_RETRIES)
        try:
            for future in futures:
                yield future.result()
        finally:
            self.client.cancel(futures)


def _run(batch: Any, pickled: bytes) -> Any:
    return pickle.loads(pickled)(batch)


def _pickled(function: Callable[..., Any]) -> bytes:
    cloudpickle = import_extra("cloudpickle", "dask", _PURPOSE)

    def reducer_override(pickler: Any, value: Any) -> Any:
        # By name, a kernel comes from the worker's cache; by value, it would be compiled again.
        if isinstance(value, Dispatcher) and value.__module__.startswith("vicinal."):
            return resolve_name, (f"{value.__module__}:{value.py_func.__name__}",)
        return cloudpickle.Pickler.reducer_override(pickler, value)

    file = io.BytesIO()
    type("Pickler", (cloudpickle.Pickler,), {"reducer_override": reducer_override})(file).dump(
        function
    )
    return file.getvalue()
