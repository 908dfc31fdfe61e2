"""Learning what categories say of the classes, for the model and for each of its folds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vicinal.labeling.sequences.categories import Vocabulary, levels_at
from vicinal.labeling.sequences.series import SequenceScene
from vicinal.labeling.stack.targets import UNLABELED, Targets
from vicinal.labeling.training.folds import Folds
from vicinal.lattice.geometry import whole


def learn_vocabularies(scenes: Sequence[SequenceScene], targets: Targets, folds: Folds) -> None:
    """Give the scenes' schema its vocabularies, and the scenes those of each fold."""
    schema = scenes[0].schema
    sizes = [len(known) for known in schema.table.categories if known is not None]
    if not sizes:
        return
    rows, codes, trainable = {}, [], []
    for index, holdout in {each.scene: each for each in folds.holdouts}.items():
        box = whole(scenes[index].shape)
        labels = targets.codes[index].read(box)[0]
        taught = labels != UNLABELED
        if targets.weights is not None:
            taught &= targets.weights[index].read(box)[0] > 0
        points = np.argwhere(taught)
        rows[scenes[index]] = points[:, 2]
        codes.append(labels[taught])
        trainable.append(holdout.at(points)[1])
    classes = np.concatenate(codes)
    subsets = [*np.hstack(trainable), np.ones(len(classes), bool)]
    learned: list[list[Vocabulary]] = [[] for _ in subsets]
    reminded: list[list[Vocabulary]] = [[] for _ in subsets[1:]]
    for offset in schema.offsets:
        levels = np.hstack([levels_at(scene.levels, at + offset) for scene, at in rows.items()])
        for column, size in enumerate(sizes):
            shape = len(targets.classes), size
            for each, subset in zip(learned, subsets, strict=True):
                found, share = levels[column, subset], subset.mean() or 1
                each.append(Vocabulary.learn(column, offset, found, classes[subset], shape, share))
            for each, own in zip(reminded, learned, strict=False):
                each.append(own[-1].reminded(learned[-1][-1], levels[column]))
    schema = replace(schema, vocabularies=learned.pop())
    for scene in scenes:
        scene.schema, scene.by_fold = schema, list(zip(learned, reminded, strict=True))
