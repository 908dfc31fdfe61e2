"""Which planes a fitted labeler's stages depend on."""

from collections.abc import Sequence
from math import ceil, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.labeling.pixels.labeler import PixelLabeler
from vicinal.labeling.sequences.labeler import SequenceLabeler
from vicinal.labeling.sequences.series import SeriesSchema
from vicinal.labeling.stack.scene import Scene, each_scene
from vicinal.lattice.geometry import extent, tiles
from vicinal.lattice.planes import Planes, Tile
from vicinal.learners._fitted import Model

_SAMPLES = 5000
_MOST_SCENES = 60
_MOST_TILES = 8


def influences(
    model: PixelLabeler | SequenceLabeler, X: Any, **options: Any
) -> list[dict[str, float]]:
    """Return, per stage, how far shuffling each set of planes moves the probabilities on ``X``.

    That is the mean total variation, from 0 to 1. Planes that repeat one another share the credit.
    ``options`` are those of ``predict``.
    """
    scenes: Sequence[Scene]
    schema = None
    if isinstance(model, PixelLabeler):
        scenes = model._scenes(X, **options)
    else:
        scenes, schema = model._scenes(X)[0], model._schema
    scenes = scenes[:: ceil(len(scenes) / _MOST_SCENES)]
    total = sum(prod(scene.shape) for scene in scenes)
    stack, readers = model._stack, model._stack.readers()

    with model._workspace() as work:

        def sample_scene(index: int) -> list[tuple[NDArray, NDArray]]:
            """Return each stage's columns at random places, and the columns' names."""
            scene, rng, by_stage = scenes[index], np.random.default_rng(index), []
            boxes = tiles(scene.shape)
            boxes = boxes[:: ceil(len(boxes) / _MOST_TILES)]
            count = ceil(_SAMPLES * prod(scene.shape) / total / len(boxes))
            for step, reader in zip(stack.steps(scene, readers, work), readers, strict=True):
                taps = reader.taps(step.layout, scene.geometry)
                taps.prepare(step.layout, work)
                columns = [
                    taps.read(step.layout, scene.shape, box).at(
                        rng.integers(extent(box), size=(count, 3))
                    )
                    for box in boxes
                ]
                used = _tap_names(step.layout, schema)[reader.classifier.model.columns]
                by_stage.append((np.concatenate(columns, axis=1), used))
            scene.forget()
            return by_stage

        found = each_scene(sample_scene, scenes, work)
    return [
        _by_shuffling(
            stage.classifier.model, np.hstack([each[0] for each in sampled]), sampled[0][1]
        )
        for stage, sampled in zip(stack.stages, zip(*found, strict=True), strict=True)
    ]


def _tap_names(layout: Sequence[Planes], schema: SeriesSchema | None) -> NDArray:
    """Name each tap by its planes; a row's own value goes by its column."""
    by_column: dict[str, Any] = {}
    if schema is not None:
        names, is_numeric = np.array([*map(str, schema.table.columns)]), schema.table.is_numeric
        by_column = {"columns": names, "numeric columns": names[is_numeric]}
        if own := [len(each.table) for each in schema.vocabularies or () if not each.offset]:
            by_column["categories"] = names[~is_numeric].repeat(own)
    by_planes = [by_column.get(planes.name, [planes.name] * planes.n_taps) for planes in layout]
    return np.array([str(name) for names in by_planes for name in names], object)


def _by_shuffling(model: Model, columns: NDArray, names: NDArray) -> dict[str, float]:
    def probabilities(values: NDArray) -> NDArray:
        likelihoods = model.probabilities(Tile.of_columns(values))
        return likelihoods / likelihoods.sum(axis=0)

    intact, order = probabilities(columns), np.random.default_rng(0).permutation(columns.shape[1])
    changes = {}
    for name in dict.fromkeys(names):
        shuffled = columns.copy()
        shuffled[names == name] = columns[names == name][:, order]
        changes[name] = float(np.abs(probabilities(shuffled) - intact).sum(axis=0).mean() / 2)
    return changes
