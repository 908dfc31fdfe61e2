import pickle
from itertools import product

import numpy as np
import pytest

from vicinal.lattice.workspace import ChunkedArray


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("dtype", [np.float32, np.uint8, ">u2", bool])
def test_any_box_reads_as_from_an_array(seed, dtype, tmp_path):
    rng = np.random.default_rng(seed)
    shape, chunks = tuple(rng.integers(1, 12, 3).tolist()), tuple(rng.integers(2, 7, 3).tolist())
    values = rng.integers(0, 3, shape).astype(dtype)
    values[: shape[0] // 2] = 1  # some chunks are constant
    stored = ChunkedArray(tmp_path, shape, dtype, chunks)
    for corner in product(*map(range, (0, 0, 0), shape, chunks)):
        box = tuple(slice(at, at + n) for at, n in zip(corner, chunks, strict=True))
        assert not stored.has(box)
        stored[box] = values[box]
        assert stored.has(box)
    for _ in range(10):
        box = tuple(slice(*sorted(rng.integers(0, n + 1, 2))) for n in shape)
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(stored))[box], values[box])


def test_a_truncated_chunk_counts_as_missing(tmp_path):
    stored, box = ChunkedArray(tmp_path, (9,), np.float32, (9,)), (slice(None),)
    stored[box] = np.arange(9)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:16])
    assert not stored.has(box)
