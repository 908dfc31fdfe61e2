"""A stage that is a linear classifier of a pretrained backbone's tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import ceil, prod

import numpy as np
import scipy
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.deep.backbone import Backbone, Placement
from vicinal.kernels.pointwise import mix, softmax
from vicinal.lattice.fields import ALL, Cached, Field, Pieces, flat
from vicinal.lattice.geometry import Box, Shape, extent, overlap, whole, within
from vicinal.lattice.scales import sampled
from vicinal.lattice.workspace import single_threaded_libraries
from vicinal.settings import whole_number
from vicinal.stack.sampling import thinned
from vicinal.stack.scene import UNLABELED, each_scene
from vicinal.stack.stage import StageInput, StageModel, changed
from vicinal.stack.training import StageData, StageFit, StageLearner

_WHOLE = 38  # An axis of up to this many tokens is one window.
_EVEN, _FIXED = (26, 2), (32, 4)  # the most tokens of a window, and their least overlap
_FEWEST = 4
_TO_LINEAR = np.linalg.inv(
    [[0.433946, 0.376214, 0.189825], [0.212671, 0.715160, 0.072169], [0.017757, 0.109465, 0.872673]]
)
_ITERATIONS = 40
_SPREAD = 3  # how much harder the parts of a row are held to their common weights
_MOST_TOKENS = 40_000
_PENALTIES = (3e-2, 3e-3, 3e-4)
_PALETTE_SCENES = 16


@saved_as("palette")
@dataclass(frozen=True, eq=False)
class ToRGB:
    """Scaled channels become RGB by a ``matrix`` (3, n_channels + 1), or from Lab without one."""

    matrix: NDArray | None

    @classmethod
    def learn(cls, values: NDArray) -> "ToRGB":
        """Stretch up to three channels (n_channels, n), or else their principal components."""
        count = len(values)
        if count > 3:
            axes = np.linalg.eigh(np.cov(values))[1].T[:-4:-1]
            axes *= np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
        else:
            axes = np.eye(count)[np.arange(3) % count]
        low, high = np.quantile(axes @ values, [0.002, 0.998], axis=1, keepdims=True)
        return cls(np.hstack([axes, -low]) / np.where(high > low, high - low, 1))

    def picture(self, channels: NDArray) -> NDArray:
        """Return (3, n) from 0 to 1."""
        if self.matrix is not None:
            if self.matrix.shape != (3, len(channels) + 1):
                raise ValueError("its palette is for another number of channels")
            return mix(self.matrix, np.vstack([channels, np.ones_like(channels[:1])])).clip(0, 1)
        y = (channels[0] + 0.16) / 1.16
        curved = np.stack([y + channels[1] / 5, y, y - channels[2] / 2])
        linear = mix(_TO_LINEAR, np.where(curved > 0.2069, curved**3, (curved - 16 / 116) / 7.787))
        linear = linear.clip(0, 1)
        return np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)


class Windows:
    """Along one axis of ``length`` pixels: windows of ``size`` tokens of ``cell`` pixels.

    Windows that are ``even`` shrink until they just cover the axis, so that no work is done twice.
    """

    def __init__(self, length: int, cell: int, even: bool) -> None:
        count, (size, shared) = max(-(-length // cell), _FEWEST), _EVEN if even else _FIXED
        if even:
            size = ceil((count - shared) / ceil((count - shared) / (size - shared))) + shared
        self.length, self.cell, self.size = length, cell, count if count <= _WHOLE else size
        last = count - self.size
        self.starts = [*range(0, last, size - shared), last]

    def pixels(self, index: int) -> slice:
        start = self.starts[index] * self.cell
        return slice(start, min(start + self.size * self.cell, self.length))

    def tokens(self, index: int) -> slice:
        """Return a window's place in the mosaic of all of them."""
        return slice(index * self.size, (index + 1) * self.size)

    def touching(self, side: slice) -> list[int]:
        spans = enumerate(map(self.pixels, range(len(self.starts))))
        return [i for i, span in spans if span.start < side.stop and side.start < span.stop]


class Mosaic:
    """The windows of each slice of a lattice, side by side. A token is ``cell`` wide."""

    def __init__(self, shape: Shape, cell: int, even: bool) -> None:
        self.rows, self.columns = (Windows(length, cell, even) for length in shape[1:])
        self.size = (1, self.rows.size, self.columns.size)
        self.shape = (shape[0], *(w.size * len(w.starts) for w in (self.rows, self.columns)))

    def pixels(self, piece: Box) -> Box:
        """Return the box of the lattice that one window of the mosaic shows."""
        row, column = piece[1].start // self.rows.size, piece[2].start // self.columns.size
        return piece[0], self.rows.pixels(row), self.columns.pixels(column)

    def touching(self, box: Box) -> list[Box]:
        rows = map(self.rows.tokens, self.rows.touching(box[1]))
        columns = map(self.columns.tokens, self.columns.touching(box[2]))
        slices = (slice(z, z + 1) for z in range(box[0].start, box[0].stop))
        return list(product(slices, rows, columns))


def embedded(
    given: StageInput, backbone: Backbone, palette: ToRGB, cell: int, even: bool = True
) -> tuple[Cached, Mosaic]:
    """Return the scene's tokens. Once they are prepared, they last as long as its planes."""
    channels, mosaic = given.channels, Mosaic(given.scene.shape, cell, even)
    palette.picture(np.zeros((channels.count, 1), np.float32))
    compute = partial(_tokens, channels, backbone, palette, mosaic)
    field = Pieces(compute, backbone.width, mosaic.shape, mosaic.size, [channels], np.float16)
    key = (
        "tokens",
        backbone.digest,
        cell,
        even,
        None if palette.matrix is None else palette.matrix.tobytes(),
    )
    return given.scene.view(given.work).inputs.shared(key, partial(Cached, field)), mosaic


def _tokens(
    channels: Field, backbone: Backbone, palette: ToRGB, mosaic: Mosaic, piece: Box
) -> NDArray:
    box, grid = mosaic.pixels(piece), (mosaic.rows.size, mosaic.columns.size)
    picture = palette.picture(flat(np.ascontiguousarray(channels.read(box))))
    picture = padded(picture.reshape(3, *extent(box)[1:]), np.multiply(grid, mosaic.rows.cell))
    return backbone.tokens(picture, grid)[:, None]


def padded(planes: NDArray, shape: Sequence[int] | NDArray) -> NDArray:
    """Repeat the last row and column of ``planes`` (n, y, x) up to a ``shape``."""
    return np.pad(
        planes, [(0, 0), *((0, by) for by in np.subtract(shape, planes.shape[1:]))], "edge"
    )


class Whitened:
    """Rows (n, n_columns) along their principal axes, where L-BFGS needs few steps.

    The axes learn nothing from labels, so all folds share them.
    """

    def __init__(self, rows: NDArray) -> None:
        rows = rows.astype(np.float32)
        self.center = rows.mean(axis=0)
        rows -= self.center
        if len(rows) < rows.shape[1]:
            _, roots, axes = np.linalg.svd(rows, full_matrices=False)
            self.variances, self.axes = roots**2 / len(rows), axes.T
        else:
            self.variances, self.axes = np.linalg.eigh(rows.T @ rows / len(rows))
        self.rows = rows @ self.axes

    def fit(self, rows: NDArray, shares: NDArray, penalty: float) -> NDArray:
        """Return weights (n_classes, n_parts, n_columns + 1), of which the last is the bias.

        ``shares`` (n_classes, n_parts, n) says how much of each class lies in each part of a row.
        """
        scale = (self.variances.clip(0) + 10 * penalty) ** -0.5
        columns = np.c_[self.rows[rows] * scale, np.ones(len(rows), np.float32)]
        stiffness, shares = penalty * np.append(scale**2, 0), shares[..., rows]
        shares = (shares / max(shares.sum(), 1e-9)).astype(np.float32)
        shape, totals = (*shares.shape[:2], columns.shape[1]), shares.sum(axis=0)

        def loss(flat: NDArray) -> tuple[float, NDArray]:
            weights = flat.reshape(shape)
            margins = weights.reshape(-1, shape[2]).astype(np.float32) @ columns.T
            logs = scipy.special.log_softmax(margins.reshape(shares.shape), axis=0)
            slopes = (np.exp(logs) * totals - shares).reshape(len(margins), -1) @ columns
            apart = weights - weights.mean(axis=1, keepdims=True)
            pull = stiffness * (weights + _SPREAD * apart) / shape[1]
            value = (pull * weights).sum() / 2 - (shares * logs).sum(dtype=float)
            return float(value), (slopes.reshape(shape) + pull).ravel()

        options = {"maxiter": _ITERATIONS}
        found = scipy.optimize.minimize(
            loss, np.zeros(np.prod(shape)), method="L-BFGS-B", jac=True, options=options
        )
        own = found.x.reshape(shape)
        weights = (own[..., :-1] * scale) @ self.axes.T
        return np.dstack([weights, own[..., -1] - weights @ self.center]).astype(np.float32)


@saved_as("probe")
@dataclass(frozen=True, eq=False)
class ProbeModel(StageModel):
    """``weights`` (n_classes, n, n, width + 1) give the log-odds in n × n parts of each token.

    A token stands for ``cell`` pixels each way, and the `Windows` may be ``even``.
    """

    backbone: Backbone
    palette: ToRGB
    cell: int
    weights: NDArray
    even: bool = False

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

    def placed(self, where: Placement) -> "ProbeModel":
        return changed(self, backbone=self.backbone.placed(where))

    def probabilities(self, given: StageInput) -> Field:
        tokens, mosaic = embedded(given, self.backbone, self.palette, self.cell, self.even)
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

    def fit(self, data: StageData) -> StageFit:
        palette, work = self._palette(data), data.work
        with single_threaded_libraries():
            tokens, shares, owner = self._examples(data, palette)
            basis = Whitened(tokens)

            def fitted(rows: NDArray, penalty: float) -> NDArray:
                return basis.fit(np.flatnonzero(rows if rows.any() else ~rows), shares, penalty)

            def error(penalty: float) -> float:
                held = owner % 3 == owner[0] % 3
                weights = fitted(~held, penalty)
                odds = weights[..., :-1] @ tokens[held].T.astype(np.float32) + weights[..., -1:]
                return -float((scipy.special.log_softmax(odds, axis=0) * shares[..., held]).sum())

            penalty = _PENALTIES[int(np.argmin(work.map(error, _PENALTIES)))]
            subsets = [owner != fold for fold in (-1, *range(data.n_folds))]
            found = work.map(partial(fitted, penalty=penalty), subsets, f"{data.task}: probes")
            shape = (len(shares), self.parts, self.parts, -1)
            final, *by_fold = (
                ProbeModel(self.backbone, palette, self.cell, w.reshape(shape), even=True)
                for w in found
            )
            return StageFit(final, by_fold, data.held_out(by_fold), data.choices)

    def _palette(self, data: StageData) -> ToRGB:
        if self.color:
            return ToRGB(None)
        some = data.inputs[thinned(len(data.inputs), _PALETTE_SCENES)]

        def values(index: int) -> NDArray:
            some[index].channels.prepare(data.work)
            return sampled(some[index].channels, data.work, 2**14)

        scenes = [given.scene for given in some]
        once = [scenes.index(scene) for scene in dict.fromkeys(scenes)]
        found = each_scene(lambda i: values(once[i]), [scenes[i] for i in once], data.work)
        return ToRGB.learn(np.hstack(found))

    def _examples(self, data: StageData, palette: ToRGB) -> tuple[NDArray, NDArray, NDArray]:
        """Return labeled tokens (n, width), their classes (n_classes, n_parts, n) and folds."""
        labeled, n_classes = data.labeled(None), len(data.taught.classes)
        usual_favor = np.average(1 / data.decision, weights=data.taught.totals)
        rate = _MOST_TOKENS * self.cell**2 / data.taught.counts.sum()

        def of_scene(index: int) -> list[tuple[NDArray, ...]]:
            given, codes = labeled[index]
            tokens, mosaic = embedded(given, self.backbone, palette, self.cell)
            tokens.prepare(data.work)
            rng = np.random.default_rng([data.training.seed, index])
            found: list[tuple[NDArray, ...]] = []
            for piece in mosaic.touching(whole(given.scene.shape)):
                counts = self._counts(codes.read(mosaic.pixels(piece))[0, 0], mosaic, n_classes)
                # Tokens with a rare class are all kept, and the others weigh more for it.
                favor = (counts.any(axis=1) / data.decision[:, None]).max(axis=0)
                chance = np.minimum(rate * favor / usual_favor, 1)
                kept = rng.random(len(chance)) < chance
                shares = counts[..., kept] / chance[kept] / data.decision[:, None, None]
                fold = np.full(kept.sum(), data.holdouts[index].fold)
                found.append((flat(tokens.read(piece))[:, kept], shares.astype(np.float32), fold))
            return found

        by_scene = each_scene(of_scene, data.scenes, data.work, "Running the backbone")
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
