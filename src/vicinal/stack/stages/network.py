"""A stage of two small U-Nets, which correct the last stage's log-odds from the image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.deep.backbone import Placement
from vicinal.deep.network import HALO, STRIDE, Batch, NetworkTrainer, correction, shapes_of
from vicinal.kernels.pointwise import softmax
from vicinal.lattice.fields import ALL, Cached, Field, Pieces, flat
from vicinal.lattice.geometry import Box, extent, grown, within
from vicinal.progress import report
from vicinal.stack.scene import UNLABELED, each_scene, every_class
from vicinal.stack.stage import StageInput, StageModel, changed
from vicinal.stack.stages.probe import padded
from vicinal.stack.training import StageData, StageFit, StageLearner

_PIECE = (1, 256, 256)
_CROP, _BATCH, _RUN = 64, 8, 20
_STEPS = 600  # on half of the folds, and then as many on all
_PASSES = 40  # over few labels, after which they are known by heart
_MOST_VALUES = 2**26
_SUREST = 2e-3
# The last stage's log-odds count half, and in training anything from nothing to fully, so that
# the networks learn from the image and don't just repeat that stage.
_TRUST = 0.5
_SHIFT = 0.1  # of a channel's spread, at random


@saved_as("network")
@dataclass(frozen=True, eq=False)
class NetworkModel(StageModel):
    """The mean correction of the ``networks``, which see each slice's channels and class maps."""

    networks: list[list[NDArray]]
    device: str = "auto"

    def __post_init__(self) -> None:
        shapes = shapes_of(self.networks[0][0].shape[1], self.n_classes)
        kinds = [(shape, np.float32) for shape in shapes]
        if any([(each.shape, each.dtype) for each in own] != kinds for own in self.networks):
            raise ValueError("a network's weights are inconsistent")

    @property
    def n_classes(self) -> int:
        return len(self.networks[0][-1])

    def placed(self, where: Placement) -> "NetworkModel":
        return changed(self, device=where.device)

    def probabilities(self, given: StageInput) -> Field:
        if (
            given.maps is None
            or self.networks[0][0].shape[1] != given.channels.count + self.n_classes
        ):
            raise ValueError("a network is for other inputs")
        fields = [given.channels, given.maps]
        compute = partial(self._of_piece, given.channels, given.maps)
        return Cached(Pieces(compute, self.n_classes, given.scene.shape, _PIECE, fields))

    def _of_piece(self, channels: Field, maps: Field, piece: Box) -> NDArray:
        around = grown(piece, (0, HALO, HALO), (0, HALO, HALO), channels.shape)
        odds, (_, height, width) = _odds(maps.read(around)[:, 0]), extent(around)
        planes = np.vstack([channels.read(around)[:, 0], odds / 3])
        inputs = np.moveaxis(padded(planes, [n + -n % STRIDE for n in (height, width)]), 0, -1)
        found = [
            correction(each, np.ascontiguousarray(inputs), self.device) for each in self.networks
        ]
        odds += np.mean(found, axis=0)[:, :height, :width]
        return softmax(flat(odds)).reshape(-1, 1, height, width)[ALL, *within(piece, around)]


def _odds(maps: NDArray) -> NDArray:
    logs = np.log(np.nan_to_num(every_class(maps)) + np.float32(_SUREST))
    return _TRUST * (logs - logs.max(axis=0) / 2 - logs.min(axis=0) / 2)


@dataclass(frozen=True, eq=False)
class _Patch:
    """A slice's ``planes`` (y, x, n_channels + n_classes) and class ``codes``, −1 if unlabeled."""

    planes: NDArray
    codes: NDArray
    fold: int


class NetworkLearner(StageLearner):
    """Each network learns from half of the folds, for the others' score, and if kept from all."""

    name = "network"
    favors_rare = True

    def __init__(self, device: str) -> None:
        self.device = device

    def fit(self, data: StageData) -> StageFit:
        patches, seed = _patches(data), data.training.seed
        labeled = sum(int((each.codes >= 0).sum()) for each in patches)
        steps = min(max(_PASSES * labeled // (_BATCH * _CROP**2), 10), _STEPS)

        n_inputs, weights = patches[0].planes.shape[2], 1 / data.decision
        trainers = [NetworkTrainer(n_inputs, weights, [seed, half], self.device) for half in (0, 1)]
        others = [[each for each in patches if each.fold % 2 != half] for half in (0, 1)]

        def cycle(done: int, count: int, own: Sequence[Sequence[_Patch]]) -> list[list[NDArray]]:
            rngs = (np.random.default_rng([seed, half, done]) for half in (0, 1))
            batches = [_batches(each or patches, data, next(rngs)) for each in own]
            # In short runs, so that the caller sees progress and can stop it.
            for start in range(0, count, _RUN):
                points = (np.arange(start, min(start + _RUN, count)) + 0.5) / count
                jobs = list(zip(trainers, batches, [points] * 2, strict=True))
                data.work.map(lambda job: NetworkTrainer.learn(*job), jobs)
                report(f"{data.task}: networks", done + start + len(points), 2 * steps)
            return [each.frozen() for each in trainers]

        def finish() -> NetworkModel:
            return NetworkModel(cycle(steps, steps, [patches, patches]), self.device)

        halves = cycle(0, steps, others)
        by_fold = [NetworkModel([halves[fold % 2]], self.device) for fold in range(data.n_folds)]
        so_far = NetworkModel(halves, self.device)
        return StageFit(so_far, by_fold, data.held_out(by_fold), data.choices, finish=finish)


def _patches(data: StageData) -> list[_Patch]:
    labeled = data.labeled(None)
    count = labeled[0][0].channels.count + len(data.taught.classes)
    every = -(-count * sum(prod(given.scene.shape) for given, _ in labeled) // _MOST_VALUES)

    def of_scene(index: int) -> list[_Patch]:
        (given, codes), found = labeled[index], []
        assert given.maps is not None
        given.channels.prepare(data.work)
        boxes = Pieces(codes.read, 1, codes.shape, _PIECE, []).tiles()
        boxes = [box for box in boxes if (codes.read(box) != UNLABELED).any()]
        for box in boxes[index % every :: every]:
            size = np.maximum(extent(box)[1:], _CROP)
            planes = np.vstack([given.channels.read(box)[:, 0], _odds(given.maps.read(box)[:, 0])])
            own, known = np.full(size, -1, np.int16), codes.read(box)[0, 0].astype(np.int16)
            own[: len(known), : known.shape[1]] = np.where(known == UNLABELED, -1, known)
            planes = np.moveaxis(padded(planes, size), 0, -1).astype(np.float16, order="C")
            found.append(_Patch(planes, own, data.holdouts[index].fold))
        return found

    by_scene = each_scene(of_scene, data.scenes, data.work)
    return [patch for found in by_scene for patch in found]


def _batches(
    patches: Sequence[_Patch], data: StageData, rng: np.random.Generator
) -> Iterator[Batch]:
    """Yield crops about labeled pixels, mirrored, turned where the trees were, and re-exposed."""
    n_classes, exposure = len(data.taught.classes), data.training.exposure
    places = [np.flatnonzero(each.codes >= 0).astype(np.int32) for each in patches]
    chances = np.divide([*map(len, places)], sum(map(len, places)))
    n_turns = 8 if len(data.choices.turns) > 2 else 2

    def crop(index: int) -> tuple[NDArray, ...]:
        patch, turn = patches[index], int(rng.integers(n_turns))
        center = divmod(rng.choice(places[index]), patch.codes.shape[1])
        y, x = np.clip(np.subtract(center, _CROP // 2), 0, np.subtract(patch.codes.shape, _CROP))
        parts = [each[y : y + _CROP, x : x + _CROP] for each in (patch.planes, patch.codes)]
        return tuple(np.rot90(each[:, :: 1 - 2 * (turn % 2)], turn // 2) for each in parts)

    while True:
        crops = map(crop, rng.choice(len(patches), _BATCH, p=chances))
        planes, codes = (np.stack(each) for each in zip(*crops, strict=True))
        channels, odds = np.split(planes.astype(np.float32), [-n_classes], axis=3)
        each = (_BATCH, 1, 1, 1)
        odds *= rng.random(each) / _TRUST
        channels += _SHIFT * channels.std(axis=(0, 1, 2)) * rng.normal(size=each)
        if exposure is not None:
            gain = exposure.gain ** rng.uniform(-1, 1, each)
            channels += (channels - exposure.black) * (gain - 1)
        yield np.concatenate([channels, odds / 3], axis=3), odds, codes
