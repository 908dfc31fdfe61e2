"""Labeling Zarr to Zarr within a memory limit, beside ample memory and a small array."""

from itertools import product
from math import prod
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.measuring import best_timed, in_fresh_process, peak_memory_mb, timed
from benchmarks.methods.registry import method_named
from benchmarks.speed.mosaics import MosaicTask
from benchmarks.speed.saved_models import SavedModel, saved_model
from benchmarks.thesis.findings import Findings

_MEMORY, _AMPLE = "1GB", "16GB"
# The mosaic that fits in memory, the size that it is repeated to, and the Zarr's chunks.
CASES = {
    "image": (MosaicTask((2048, 2048), (512, 512), 2), (20_000, 20_000), (1024, 1024)),
    "volume": (MosaicTask((128, 192, 192), (48, 96, 96), 2), (512, 512, 512), (64, 128, 128)),
}


def run(name: str, jobs: int, interrupt: bool) -> Findings:
    import zarr

    task, shape, chunks = CASES[name]
    saved, piece = saved_model(method_named("vicinal", "pixels"), task, jobs), task.test[0]
    with TemporaryDirectory() as folder:
        source, whole, resumed = (Path(folder, f"{n}.zarr") for n in ("in", "whole", "resumed"))
        _fill(zarr.create_array(source, shape=shape, chunks=chunks, dtype=piece.dtype), piece)
        seconds, peak = in_fresh_process(_in_memory, saved, piece, jobs, jobs=jobs)
        rate = piece.size / seconds
        rows = {"a small array": _figures(piece.size, seconds, peak, rate)}
        for memory in _AMPLE, _MEMORY:
            given = saved, source, whole, jobs, memory
            seconds, peak = in_fresh_process(_from_file, *given, jobs=jobs)
            rows[f"--memory {memory}"] = _figures(prod(shape), seconds, peak, rate)
        notes = [f"{shape} against {piece.shape}; {saved.details['stages']} stages."]
        if interrupt:
            arguments = saved, source, resumed, jobs, _MEMORY
            process = get_context("spawn").Process(target=_from_file, args=arguments)
            process.start()
            process.join(seconds / 2)
            process.kill()
            process.join()
            held = sum(p.stat().st_size for p in Path(folder).glob("*.unfinished/**/*"))
            had_output = resumed.exists()
            rest, _ = in_fresh_process(_from_file, *arguments, jobs=jobs)
            notes.append(
                f"Killed after {seconds / 2:.0f} s, with {held / 1e9:.1f} GB of scratch files and "
                f"{'an' if had_output else 'no'} output; resuming took {rest:.0f} s and gave "
                f"{'the same' if _contents(whole) == _contents(resumed) else 'OTHER'} labels."
            )
    return Findings(name, rows, [], notes)


def _figures(size: int, seconds: float, peak: float, rate: float) -> dict[str, float]:
    return {
        "seconds": seconds,
        "s a gigapixel": seconds / size * 1e9,
        "of the small array's speed": size / seconds / rate,
        "peak MB": round(peak),
    }


def _fill(array: Any, piece: np.ndarray) -> None:
    for corner in product(*map(range, [0] * array.ndim, array.shape, array.chunks)):
        ends = np.minimum(np.add(corner, array.chunks), array.shape)
        along = [np.arange(*each) % n for *each, n in zip(corner, ends, piece.shape, strict=True)]
        array[tuple(map(slice, corner, ends))] = piece[np.ix_(*along)]


def _contents(store: Path) -> dict[Path, bytes]:
    chunks = (p for p in store.rglob("*") if p.is_file() and p.name[0].isdigit())
    return {path.relative_to(store): path.read_bytes() for path in chunks}


def _in_memory(saved: SavedModel, image: np.ndarray, jobs: int) -> tuple[float, float]:
    model = saved.load(jobs).set_params(memory="8GB")
    return best_timed(model.predict, image, repeats=4)[1], peak_memory_mb()


def _from_file(
    saved: SavedModel, source: Path, output: Path, jobs: int, memory: str
) -> tuple[float, float]:
    from vicinal.commands.options import PredictOptions
    from vicinal.labeling.pixels.commands import predict
    from vicinal.loading import load_plain

    options = PredictOptions(saved.path, source, output, memory=memory, n_jobs=jobs)
    return timed(lambda: predict(load_plain(saved.path, False), options))[1], peak_memory_mb()
