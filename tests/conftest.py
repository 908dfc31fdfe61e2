import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter

from vicinal.cli import main


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def blobs():
    """Makes a noisy image of blobs and its mask: easy with context, hard without."""

    def make(shape=(48, 56), seed=0, n_classes=2, noise=1.5, channels=None):
        rng = np.random.default_rng(seed)
        mask = np.argmax([gaussian_filter(rng.normal(size=shape), 5) for _ in range(n_classes)], 0)
        image = mask[..., None] + noise * rng.normal(size=(*shape, channels or 1))
        return (image if channels else image[..., 0]).astype(np.float32), mask.astype(np.uint8)

    return make


@pytest.fixture(scope="session")
def runs():
    """Makes a table of sequences whose labels come in runs, and those labels."""

    def make(n_sequences=8, length=150, seed=0, signal=1.0, run=25, names=("rest", "walk")):
        rng = np.random.default_rng(seed)
        n = n_sequences * length
        codes = np.repeat(rng.integers(len(names), size=n // run + 1), run)[:n]
        table = pd.DataFrame(
            {
                "trip": np.arange(n) // length,
                "a": signal * codes + rng.normal(size=n),
                "b": rng.normal(size=n),
            }
        )
        return table, np.array(names)[codes]

    return make


@pytest.fixture(scope="session")
def cluster():
    """A client of two worker processes on loopback. One that dies is started again."""
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **settings) as workers,
        distributed.Client(workers, set_as_default=False) as client,
    ):
        yield client


class CommandLine:
    """Runs `vicinal` in this process, where the kernels are compiled only once."""

    def succeeds(self, *arguments):
        status, stdout, stderr = self._run(arguments)
        assert status == 0, stderr
        return stdout

    def reports(self, *arguments):
        """Return the JSON that a command prints, which must be valid: no NaN."""
        return json.loads(self.succeeds(*arguments, "--json"), parse_constant=pytest.fail)

    def warns(self, *arguments):
        """Return what a command that succeeds says on the side."""
        status, _, stderr = self._run(arguments)
        assert status == 0, stderr
        return stderr

    def refuses(self, *arguments):
        status, stdout, stderr = self._run(arguments)
        assert (status, stdout) == (2, "")
        return stderr

    def _run(self, arguments):
        stdout, stderr = io.StringIO(), io.StringIO()
        with redirect_stdout(stdout), redirect_stderr(stderr), pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, stdout.getvalue(), stderr.getvalue()


@pytest.fixture(scope="session")
def vicinal():
    return CommandLine()
