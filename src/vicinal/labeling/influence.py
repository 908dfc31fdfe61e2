"""Which planes a fitted labeler's stages depend on."""

from collections.abc import Sequence
from math import ceil, prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.labeling.pixels.labeler import PixelLabeler
from vicinal.labeling.sequences.labeler import SequenceLabeler
from vicinal.labeling.sequences.scenes import SequenceSchema
from vicinal.lattice.fields import Field
from vicinal.lattice.geometry import extent, tiles
from vicinal.lattice.planes import Planes, Tile
from vicinal.learners.learner import RowClassifier
from vicinal.stack.scene import Scene, each_scene
from vicinal.stack.stages.taps import ClassifierField

_SAMPLES = 5000
_MOST_SCENES = 60
_MOST_TILES = 8


class _Columns(NamedTuple):
    """What a stage's ``trees`` read at some places: ``values`` (n_columns, n), and their names."""

    trees: RowClassifier
    names: NDArray
    values: NDArray


def influences(
    model: PixelLabeler | SequenceLabeler, X: Any, **options: Any
) -> list[dict[str, float]]:
    """Return, per stage, how far shuffling each set of planes moves the probabilities on ``X``.

    That is the mean total variation, from 0 to 1. Planes that repeat one another share the credit.
    ``options`` are those of ``predict``.
    """
    scenes: Sequence[Scene]
    predictor: Any = model._predictor()
    schema = None
    if isinstance(model, PixelLabeler):
        scenes = predictor.scenes(X, **options)
    else:
        scenes, schema = predictor.scenes(X), predictor.schema
    scenes = scenes[:: ceil(len(scenes) / _MOST_SCENES)]
    total, stack = sum(prod(scene.shape) for scene in scenes), predictor.stack

    with predictor.workspace() as work:

        def sample_scene(index: int) -> list[_Columns | None]:
            """Return each stage's columns at random places and their names, if it has any."""
            scene, rng = scenes[index], np.random.default_rng(index)
            boxes = tiles(scene.shape)
            boxes = boxes[:: ceil(len(boxes) / _MOST_TILES)]
            count = ceil(_SAMPLES * prod(scene.shape) / total / len(boxes))

            def sampled(answer: Field) -> _Columns | None:
                if (field := _first_trees(answer)) is None:
                    return None
                field.prepare(work)
                places = [(box, rng.integers(extent(box), size=(count, 3))) for box in boxes]
                # On the pool, since the bound on memory allows for the tiles of its threads only.
                columns = work.map(lambda each: field.tile(each[0]).at(each[1]), places)
                names = _tap_names(field.layout, schema)[field.classifier.model.columns]
                return _Columns(field.classifier.model, names, np.hstack(columns))

            steps = zip(stack.stages, stack.steps(scene, work), strict=True)
            by_stage = [sampled(stage.model.probabilities(step.given)) for stage, step in steps]
            scene.forget()
            return by_stage

        found = each_scene(sample_scene, scenes, work)
    return [_by_shuffling(stage) if stage[0] else {} for stage in zip(*found, strict=True)]


def _first_trees(field: Field) -> ClassifierField | None:
    """Find the classifier of taps that gives a field, or the weightiest one in a blend."""
    return next(
        (each for each in (field, *field.inputs) if isinstance(each, ClassifierField)), None
    )


def _tap_names(layout: Sequence[Planes], schema: SequenceSchema | None) -> NDArray:
    """Name each tap by its planes; a row's own value goes by its column."""
    by_column: dict[str, Any] = {}
    if schema is not None:
        names, is_numeric = (
            np.array([*map(str, schema.features.columns)]),
            schema.features.is_numeric,
        )
        by_column = {"columns": names, "numeric columns": names[is_numeric]}
        if own := [len(each.table) for each in schema.vocabularies or () if not each.offset]:
            by_column["categories"] = names[~is_numeric].repeat(own)
    by_planes = [by_column.get(planes.name, [planes.name] * planes.n_taps) for planes in layout]
    return np.array([str(name) for names in by_planes for name in names], object)


def _by_shuffling(by_scene: Sequence[_Columns]) -> dict[str, float]:
    trees, names, _ = by_scene[0]
    columns = np.hstack([each.values for each in by_scene])

    def probabilities(values: NDArray) -> NDArray:
        found = trees.probabilities(Tile.of_columns(values))
        return found / found.sum(axis=0)

    intact, order = probabilities(columns), np.random.default_rng(0).permutation(columns.shape[1])
    changes = {}
    for name in dict.fromkeys(names):
        shuffled = columns.copy()
        shuffled[names == name] = columns[names == name][:, order]
        changes[name] = float(np.abs(probabilities(shuffled) - intact).sum(axis=0).mean() / 2)
    return changes
