"""The runs behind the published figures."""

import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks import few_labels, large, large_film, large_objects, large_recording
from benchmarks.accuracy import changed_scores
from benchmarks.datasets.protocol import Dataset
from benchmarks.measuring import in_fresh_process, timed
from benchmarks.methods.registry import METHODS, Method, method_named
from benchmarks.published.pages import FEW_LABELS_SET
from benchmarks.published.record import Record
from benchmarks.speed.cases import CASES
from benchmarks.tagging.solve import compare_fits
from benchmarks.thesis.experiments import EXPERIMENTS
from benchmarks.thesis.tasks import read_task
from benchmarks.waiting.cases import WAITING_CASES

Tasks = Iterator[tuple[str, Callable[[], Any]]]

_SEEDS = 3
# Those in a group share fits.
_EXPERIMENT_GROUPS = (("contexts", "sweep", "features"), ("classes",), ("shifting",), ("parts",))


def run_wanted(
    tasks: Tasks, record: Record, path: Path, workers: int, wanted: Callable[[str], Any]
) -> list[str]:
    """Put the tasks' results in the record, and return the names of those that failed."""
    failures = []
    with ThreadPoolExecutor(workers) as pool:
        names = {pool.submit(task): name for name, task in tasks if wanted(name)}
        for count, future in enumerate(as_completed(names), 1):
            try:
                record.runs[names[future]] = future.result()
            except Exception:  # One failure shouldn't cost a long run its other figures.
                traceback.print_exc()
                failures.append(names[future])
            record.write(path)
            print(f"{count} of {len(names)}: {names[future]}", file=sys.stderr)
    return failures


def timings(sets: Mapping[str, Any], jobs: int) -> Tasks:
    """Yield the tasks that need the machine to themselves."""
    runs = {
        f"waiting/{name}": partial(case.run, jobs, *(sets[each] for each in case.sets))
        for name, case in WAITING_CASES.items()
    } | {
        "speed/scribbles": partial(CASES["scribbles"], jobs),
        "large/image": partial(large.run, "image", jobs, interrupt=False),
        "large/measure": partial(large_objects.run, jobs),
        "large/film": partial(large_film.run, jobs),
        "large/recording": partial(large_recording.run, jobs),
        "tagging/solve": partial(compare_fits, [sets["xrays"]], jobs),
    }
    for name, run in runs.items():
        yield name, partial(in_fresh_process, _as_plain, run, jobs=jobs)


def scorings(sets: Mapping[str, Any]) -> Tasks:
    """Yield the tasks whose result is a score. Each has one thread, and several run at once."""
    for method in sorted(METHODS, key=lambda each: each.is_peer):
        for dataset in sets.values():
            if method.kind == dataset.kind and not dataset.traits & set(method.unsuited_to):
                yield from _runs(f"score/{dataset.name}", dataset, method, _settings_of(method))
    for count in few_labels.COUNTS:
        few = few_labels.with_count(sets[FEW_LABELS_SET], count)
        for method in (method_named(name, "pixels") for name in few_labels.NAMES):
            yield from _runs(f"few/{count}", few, method, method.candidates[:1])
    for names in _EXPERIMENT_GROUPS:
        run = partial(_experiments, names, sets)
        yield f"thesis/{names[0]}", partial(in_fresh_process, _as_plain, run, jobs=1)


def _settings_of(method: Method) -> tuple[Mapping[str, Any], ...]:
    seeds = tuple({"arguments": f"random_state={seed}"} for seed in range(_SEEDS))
    return seeds if method.name == "vicinal" else method.candidates


def _runs(
    part: str, dataset: Dataset, method: Method, candidates: tuple[Mapping[str, Any], ...]
) -> Tasks:
    for number, settings in enumerate(candidates):
        task = partial(in_fresh_process, _score, dataset, method, settings, jobs=1)
        yield f"{part}/{method.name}/{number}", task


def _score(dataset: Dataset, method: Method, settings: Mapping[str, Any]) -> dict[str, Any]:
    scores, seconds = [], 0.0
    for trial in dataset.read(for_peer=method.is_peer):
        model = method.build(1, settings)
        seconds += timed(model.fit, trial.training)[1]
        scores.append(dataset.score(trial.truth, predicted := model.predict(trial.inputs)))
    run = {"score": fmean(scores), "settings": settings, "fit seconds": round(seconds)}
    if hasattr(dataset, "other_scores"):
        run["others"] = dataset.other_scores(trial.truth, predicted)
    changed = changed_scores(dataset, trial, model)
    return run | {"changed": changed} if changed else run


def _experiments(names: tuple[str, ...], sets: Mapping[str, Any]) -> list[Any]:
    task_named = cache(lambda name: read_task(sets[name], 1))
    chosen = (EXPERIMENTS[name] for name in names)
    return [each for run, needed in chosen for each in run(*map(task_named, needed))]


def _as_plain(run: Callable[[], Any]) -> list[dict[str, Any]]:
    found = run()
    return [asdict(each) for each in (found if isinstance(found, list) else [found])]
