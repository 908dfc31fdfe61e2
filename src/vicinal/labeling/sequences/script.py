"""Telling whether the training sequences follow one script, and making copies that don't.

A script is an accident of a study: everybody did the same things in the same order. Folds can't
show that, since the sequences that they hold out follow it too.
"""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from vicinal.labeling.sequences.epochs import Epochs, bouts_in
from vicinal.labeling.sequences.scenes import SequenceScene, along_x
from vicinal.lattice.fields import Field
from vicinal.lattice.geometry import whole
from vicinal.stack.scene import UNLABELED, Targets

_COMPARED, _MOST_BOUTS, _PLACES = 24, 200, 200  # sequences, and the bouts and rows of each
_ALIKE = 0.5  # between 0 for chance and 1 for always
_ROUNDS = 6  # an order that comes round this often is the process's own, as in a gait
_SHORTEST_BOUT = 5  # in rows; shorter ones make a grammar

_COPIES, _COPIED_SAMPLES = 3, 100_000  # more samples than that get fewer copies
_VARIATION = 1.5  # the factor by which any bout may be longer or shorter
_LONG_SHARE, _LONG = 0.1, 10  # this share of the bouts is so many times as long
_LONGEST = 1024  # samples, which is more than a context spans


def follow_a_script(codes: NDArray, sequences: Sequence[slice]) -> bool:
    """Whether two typical sequences have the same bouts in turn, or the same labels at a time.

    Real knowledge of order, such as that light sleep precedes deep sleep, says what may come next.
    It leaves each sequence its own course.
    """
    labeled = [codes[rows][codes[rows] != UNLABELED] for rows in sequences]
    labeled = [each for each in labeled if len(each) and each.min() < each.max()]
    if len(labeled) < 2 or 2 * sum(map(len, labeled)) < np.count_nonzero(codes != UNLABELED):
        return False
    labeled = labeled[:: -(-len(labeled) // _COMPARED)]
    bouts = [bouts_in(each) for each in labeled]
    lengths = np.concatenate([each.lengths for each in bouts])
    if lengths[lengths >= _SHORTEST_BOUT].sum() < lengths.sum() / 2:
        return False
    orders = [each.codes[:_MOST_BOUTS].tolist() for each in bouts]
    return max(_likeness_of_orders(orders), _likeness_of_times(labeled)) > _ALIKE


def _likeness_of_orders(orders: Sequence[list[int]]) -> float:
    """Compare the lists of the bouts' classes. Two classes can only take turns."""
    rounds = [(len(each) - 1) / len(set(pairwise(each))) for each in orders]
    classes, rng = np.concatenate(orders), np.random.default_rng(0)
    if np.median(rounds) >= _ROUNDS or len(np.unique(classes)) < 3:
        return 0

    def drawn(count: int) -> list[int]:
        order = [rng.choice(classes)]
        while len(order) < count:
            order.append(rng.choice(classes[classes != order[-1]]))
        return order

    def likeness(lists: Sequence[list[int]]) -> float:
        pairs = combinations(lists, 2)
        return float(np.median([SequenceMatcher(None, *pair, False).ratio() for pair in pairs]))

    return _above_chance(likeness(orders), likeness([drawn(len(each)) for each in orders]))


def _likeness_of_times(labeled: Sequence[NDArray]) -> float:
    """Return the typical Cohen's kappa of two sequences' labels, when both have one length."""
    places = (np.arange(_PLACES) + 0.5) / _PLACES
    pairs = combinations([each[(places * len(each)).astype(int)] for each in labeled], 2)
    kappas = [_above_chance((a == b).mean(), (a[:, None] == b).mean()) for a, b in pairs]
    return float(np.median(kappas))


def _above_chance(agreement: float, chance: float) -> float:
    return (agreement - chance) / max(1 - chance, 1e-9)


def reordered(codes: NDArray, rng: np.random.Generator, resized: bool = True) -> NDArray:
    """Return the samples' places with the bouts in a random order, and ``resized`` at random."""
    bouts = bouts_in(codes)
    count = len(bouts.starts)
    factors = _VARIATION ** rng.uniform(-1, 1, count)
    factors[rng.random(count) < _LONG_SHARE] *= _LONG
    # Beyond the context's reach, a bout's length only counts for its class's share.
    longest = np.where(bouts.codes == UNLABELED, _LONGEST, np.maximum(bouts.lengths, _LONGEST))
    wanted = np.where(bouts.lengths < _LONGEST, np.ceil(bouts.lengths * factors), longest)
    wanted = np.minimum(wanted, longest).astype(int) if resized else bouts.lengths
    return np.concatenate(
        [bouts.starts[i] + _resized(bouts.lengths[i], wanted[i]) for i in rng.permutation(count)]
    )


def _resized(length: int, wanted: int) -> NDArray:
    """Cut out or repeat a bout's middle, which keeps its pace, its start and its end."""
    edge = min(length // 4, wanted // 2)
    middle = edge + np.arange(wanted - 2 * edge) % (length - 2 * edge)
    return np.concatenate([np.arange(edge), middle, np.arange(length - edge, length)])


def with_copies(
    scenes: Sequence[SequenceScene], rows: Sequence[NDArray], targets: Targets, seed: int
) -> tuple[list[SequenceScene], Targets, list[int]]:
    """Add reordered copies of the scenes, which were made of the ``rows`` (n_columns, n).

    Only the copies are scored. Together they have about as many labels as the originals, and a
    bout has no more for being longer. Also return the index of each scene's original.
    """
    rng, labeled = np.random.default_rng(seed), np.flatnonzero(targets.counts.any(axis=1)).tolist()
    count = int(np.clip(_COPIED_SAMPLES // sum(scenes[i].shape[2] for i in labeled), 1, _COPIES))
    sources, copies, codes = labeled * count, [], []
    weights = None if targets.weights is None else [*targets.weights]
    for source in sources:
        own = _read(targets.codes[source])
        places = reordered(own, rng)
        copies.append(_copy(scenes[source], rows[source], places))
        is_taught = rng.random(len(places)) * count * np.bincount(places)[places] < 1
        codes.append(np.where(is_taught, own[places], np.uint8(UNLABELED)))
        if weights is not None:
            weights.append(along_x(_read(weights[source])[places]))
    for scene in scenes:
        scene.is_scored = False
    counts = [np.bincount(each, minlength=UNLABELED)[: len(targets.classes)] for each in codes]
    fields, counts = [*targets.codes, *map(along_x, codes)], [targets.counts, *counts]
    joined = Targets(targets.classes, fields, np.vstack(counts), weights)
    return [*scenes, *copies], joined, [*range(len(scenes)), *sources]


def _read(field: Field) -> NDArray:
    return field.read(whole(field.shape)).ravel()


def _copy(scene: SequenceScene, rows: NDArray, places: NDArray) -> SequenceScene:
    schema = scene.schema
    if schema.epochs is None:
        return SequenceScene(rows.take(places, axis=1), schema)
    values = scene.values.take(places, axis=1)
    _describe_joints(values, rows, places, schema.epochs, schema.table.is_numeric)
    return SequenceScene(values, schema)


def _describe_joints(
    values: NDArray, rows: NDArray, places: NDArray, epochs: Epochs, is_numeric: NDArray
) -> None:
    """Describe anew the epochs whose windows cross a joint, lest they show the former neighbors."""
    behind = -(min(start for start, _ in epochs.windows) // epochs.rows)
    ahead = max(start + length - 1 for start, length in epochs.windows) // epochs.rows
    for joint in [0, *np.flatnonzero(np.diff(places) != 1) + 1, len(places)]:
        first, stop = max(joint - ahead, 0), min(joint + behind, len(places))
        if first < stop:
            start = max(first - behind, 0)
            near = places[start : stop + ahead, None] * epochs.rows + np.arange(epochs.rows)
            signals = rows[:, near.ravel().clip(max=rows.shape[1] - 1)]
            firsts = np.arange(first - start, stop - start) * epochs.rows
            values[:, first:stop] = epochs.described(signals, is_numeric, firsts)
