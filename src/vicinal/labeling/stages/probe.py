"""A stage that is a linear classifier of a pretrained backbone's tokens."""

from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from vicinal.archive.names import saved_as
from vicinal.deep.backbone import Backbone, Placement
from vicinal.kernels.probabilities import softmax
from vicinal.labeling.stack.embedding import Mosaic, Palette, Windows, embedded
from vicinal.labeling.stack.scene import each_scene
from vicinal.labeling.stack.stage import Mapper, changed
from vicinal.labeling.stack.stage_input import StageInput
from vicinal.labeling.stack.targets import UNLABELED
from vicinal.labeling.training.lesson import Learned, Lesson, StageLearner
from vicinal.lattice.fields import ALL, Cached, Field, flat
from vicinal.lattice.geometry import Box, Shape, extent, within
from vicinal.lattice.pieces import Pieces, overlap
from vicinal.lattice.scales import sampled
from vicinal.lattice.workspace import single_threaded_libraries
from vicinal.learners.softmax import Whitened
from vicinal.settings import whole_number

_MOST_TOKENS = 40_000
_PENALTIES = (3e-2, 3e-3, 3e-4)
_PALETTE_SCENES = 16


@saved_as("probe")
@dataclass(frozen=True, eq=False)
class ProbeMapper(Mapper):
    """``weights`` (n_classes, n, n, width + 1) give the log-odds in n × n parts of each token.

    A token stands for ``cell`` pixels each way.
    """

    backbone: Backbone
    palette: Palette
    cell: int
    weights: NDArray

    def __post_init__(self) -> None:
        whole_number("A token's cell", self.cell, 1, 64)
        parts = self.weights.shape[1]
        if self.weights.shape[1:] != (parts, parts, self.backbone.width + 1) or not parts:
            raise ValueError("a probe's weights are inconsistent")

    @property
    def n_classes(self) -> int:
        return len(self.weights)

    @property
    def backbone_name(self) -> str:
        return self.backbone.name

    def placed(self, where: Placement) -> "ProbeMapper":
        return changed(self, backbone=self.backbone.placed(where))

    def probabilities(self, given: StageInput) -> Field:
        tokens, mosaic = embedded(given, self.backbone, self.palette, self.cell)
        # The tokens are many times the size of these, so they are stored only if a fit did so.
        count, odds = prod(self.weights.shape[:3]), partial(self._odds, tokens)
        field = Pieces(odds, count, mosaic.shape, mosaic.size, [given.channels])
        return _Blended(Cached(field), mosaic, self.weights.shape[:3], given.scene.shape)

    def _odds(self, tokens: Field, piece: Box) -> NDArray:
        weights = self.weights.reshape(-1, self.backbone.width + 1)
        found = weights[:, :-1] @ flat(tokens.read(piece)).astype(np.float32) + weights[:, -1:]
        return found.reshape(-1, *extent(piece))


class _Blended(Field):
    """Probabilities at each pixel, from the windows' log-odds, which fade toward their edges."""

    def __init__(self, odds: Field, mosaic: Mosaic, layout: Shape, shape: Shape) -> None:
        super().__init__(layout[0], shape, [odds])
        self.mosaic, self.parts = mosaic, layout[1]

    def read(self, box: Box) -> NDArray:
        total, weight = (np.zeros((n, *extent(box)), np.float32) for n in (self.count, 1))
        for piece in self.mosaic.touching(box):
            window = self.mosaic.pixels(piece)
            both, (_, height, width) = overlap(window, box), extent(piece)
            odds = self.inputs[0].read(piece).reshape(-1, self.parts, self.parts, height, width)
            odds = odds.transpose(0, 3, 1, 4, 2).reshape(self.count, height * self.parts, -1)
            _, rows, columns = within(both, window)
            odds, down = self._enlarged(odds, rows, self.mosaic.rows)
            odds, across = self._enlarged(odds, columns, self.mosaic.columns)
            fade = down[:, None] * across
            total[ALL, *within(both, box)] += (odds * fade)[:, None]
            weight[ALL, *within(both, box)] += fade
        return softmax(flat(total / weight)).reshape(total.shape)

    def _enlarged(self, odds: NDArray, side: slice, windows: Windows) -> tuple[NDArray, NDArray]:
        """Interpolate along the middle axis, which becomes the last. Also return the fading."""
        centers = (np.arange(side.start, side.stop, dtype=np.float32) + 0.5) / windows.cell
        places = (centers * self.parts - 0.5).clip(0, odds.shape[1] - 1)
        before = np.minimum(places.astype(int), odds.shape[1] - 2)
        share = (places - before).astype(np.float32)[:, None]
        found = odds[:, before] * (1 - share) + odds[:, before + 1] * share
        return found.swapaxes(1, 2), np.minimum(centers, windows.size - centers)


class ProbeLearner(StageLearner):
    """For images that are in ``color`` or not. Each token has ``parts`` answers each way."""

    name = "backbone"
    favors_rare = True

    def __init__(self, backbone: Backbone, color: bool, cell: int, parts: int) -> None:
        self.backbone, self.color, self.cell, self.parts = backbone, color, cell, parts

    def fit(self, lesson: Lesson) -> Learned:
        palette, work = self._palette(lesson), lesson.work
        with single_threaded_libraries():
            tokens, shares, owner = self._examples(lesson, palette)
            basis = Whitened(tokens)

            def fitted(rows: NDArray, penalty: float) -> NDArray:
                return basis.fit(np.flatnonzero(rows if rows.any() else ~rows), shares, penalty)

            def error(penalty: float) -> float:
                held = owner % 3 == owner[0] % 3
                weights = fitted(~held, penalty)
                odds = weights[..., :-1] @ tokens[held].T.astype(np.float32) + weights[..., -1:]
                return -float((log_softmax(odds, axis=0) * shares[..., held]).sum())

            penalty = _PENALTIES[int(np.argmin(work.map(error, _PENALTIES)))]
            subsets = [owner != fold for fold in (-1, *range(lesson.n_folds))]
            found = work.map(partial(fitted, penalty=penalty), subsets, f"{lesson.task}: probes")
            shape = (len(shares), self.parts, self.parts, -1)
            final, *by_fold = (
                ProbeMapper(self.backbone, palette, self.cell, w.reshape(shape)) for w in found
            )
            return Learned(final, by_fold, lesson.held_out(by_fold), lesson.choices)

    def _palette(self, lesson: Lesson) -> Palette:
        if self.color:
            return Palette(None)
        some = lesson.inputs[:: -(-len(lesson.inputs) // _PALETTE_SCENES)]

        def values(index: int) -> NDArray:
            some[index].channels.prepare(lesson.work)
            return sampled(some[index].channels, lesson.work, 2**14)

        scenes = [given.scene for given in some]
        once = [scenes.index(scene) for scene in dict.fromkeys(scenes)]
        found = each_scene(lambda i: values(once[i]), [scenes[i] for i in once], lesson.work)
        return Palette.learn(np.hstack(found))

    def _examples(self, lesson: Lesson, palette: Palette) -> tuple[NDArray, NDArray, NDArray]:
        """Return labeled tokens (n, width), their classes (n_classes, n_parts, n) and folds."""
        labeled, n_classes = lesson.labeled(None), len(lesson.taught.classes)
        rate = _MOST_TOKENS * self.cell**2 / lesson.taught.counts.sum()

        def of_scene(index: int) -> list[tuple[NDArray, ...]]:
            given, codes = labeled[index]
            tokens, mosaic = embedded(given, self.backbone, palette, self.cell)
            tokens.prepare(lesson.work)
            rng = np.random.default_rng([lesson.recipe.seed, index])
            found: list[tuple[NDArray, ...]] = []
            for piece in mosaic.touching(tuple(slice(0, n) for n in given.scene.shape)):
                counts = self._counts(codes.read(mosaic.pixels(piece))[0, 0], mosaic, n_classes)
                # Tokens with a rare class are all kept, and the others weigh more for it.
                favor = (counts.any(axis=1) / lesson.decision[:, None]).max(axis=0)
                chance = np.minimum(
                    rate * favor / np.average(1 / lesson.decision, weights=totals), 1
                )
                kept = rng.random(len(chance)) < chance
                shares = counts[..., kept] / chance[kept] / lesson.decision[:, None, None]
                fold = np.full(kept.sum(), lesson.holdouts[index].fold)
                found.append((flat(tokens.read(piece))[:, kept], shares.astype(np.float32), fold))
            return found

        scenes, totals = [given.scene for given, _ in labeled], lesson.taught.totals
        by_scene = each_scene(of_scene, scenes, lesson.work, "Running the backbone")
        columns = zip(*(each for found in by_scene for each in found), strict=True)
        tokens, shares, owner = (np.concatenate(each, axis=-1) for each in columns)
        return tokens.T, shares, owner

    def _counts(self, codes: NDArray, mosaic: Mosaic, n_classes: int) -> NDArray:
        """Count a window's labeled pixels (n_classes, n_parts, n_tokens)."""
        cell, (_, height, width) = mosaic.rows.cell, mosaic.size
        places = np.nonzero(codes != UNLABELED)
        (row, y), (column, x) = (
            divmod((2 * p + 1) * self.parts // (2 * cell), self.parts) for p in places
        )
        shape = (n_classes, self.parts, self.parts, height, width)
        cells = np.ravel_multi_index((codes[places], y, x, row, column), shape)
        return np.bincount(cells, minlength=prod(shape)).reshape(n_classes, -1, height * width)
