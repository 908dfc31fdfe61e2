"""Matches an image's objects with its mask or its points, a tile at a time, and counts by kind."""

import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.ndimage import grey_dilation
from scipy.spatial import KDTree
from skimage.measure import label

from vicinal.errors import InputError, listed
from vicinal.labeling.objects.labels import whole_values
from vicinal.lattice.axes import Axes
from vicinal.lattice.geometry import Box, Shape, starts, tiles
from vicinal.lattice.numbering import ObjectKinds, numbered
from vicinal.lattice.raster import ObjectMask
from vicinal.lattice.workspace import Workspace, workspace
from vicinal.metrics.objects import Matches, Overlaps, scores_of
from vicinal.stack.scene import is_labeled

_MEMORY = 2**25  # bytes for a mask's connected pieces; the rest goes to disk
LONGEST_SIDE = 512  # of a picture in a report


class Found(NamedTuple):
    """One image's predicted ``numbers``, which have these ``axes``, and their ``kinds``.

    A pixel spans ``steps`` (3,) of the finest axis. If the objects ``are_points``, or the truth is,
    they match ``within`` so many of those steps.
    """

    numbers: Any
    axes: Axes
    kinds: ObjectKinds | None = None
    are_points: bool = False
    within: float = 0
    steps: Sequence[float] = (1, 1, 1)


class ImageCounts(NamedTuple):
    """The ``matches`` of an image, which are ``by_place`` if either side has no outlines.

    If both have kinds, ``by_kind`` has each one's ``true``, ``predicted`` and ``found`` objects,
    and ``confused`` (2, n) the matches whose kinds differ.
    """

    matches: Matches
    by_place: bool
    by_kind: pd.DataFrame | None
    confused: NDArray

    @property
    def mistakes(self) -> tuple[NDArray, NDArray]:
        """The numbers of the true and of the predicted objects that count against the score."""
        wrong = self.confused if self.by_place else self.confused[:, :0]
        return np.append(self.matches.missed, wrong[0]), np.append(self.matches.invented, wrong[1])


def total_score(counts: Sequence[ImageCounts]) -> float:
    """Return TP / (TP + FP + FN) for outlines, and for places the F1, with any kinds."""
    if not counts[0].by_place:
        return scores_of(each.matches for each in counts).score()
    kinds = by_kind(counts)
    return f1_of(counts) if kinds is None else float(_f1(kinds.sum()))


def f1_of(counts: Sequence[ImageCounts]) -> float:
    score = scores_of(each.matches for each in counts).score()
    return 2 * score / (1 + score)


def by_kind(counts: Sequence[ImageCounts]) -> pd.DataFrame | None:
    """Add up the images' counts of each kind, if the truth has any kinds."""
    tables = [each.by_kind for each in counts if each.by_kind is not None]
    if not tables:
        return None
    total = pd.concat(tables).groupby(level=0).sum()
    return total.assign(F1=_f1(total)) if total["true"].any() else None


def _f1(counts: Any) -> Any:
    return 2 * counts["found"] / np.maximum(counts["true"] + counts["predicted"], 1)


def compared(
    mask: ObjectMask, found: Found, ignore_label: Any, background: int | None
) -> tuple[ImageCounts, Box, tuple[NDArray, NDArray, NDArray]]:
    """Also return the worst part, and its true and predicted numbers (y, x) and what is scored."""
    axes, stored, overlaps = found.axes, mask.read(), Overlaps()
    read = axes.of_mask().read

    def annotated(box: Box) -> tuple[NDArray, NDArray]:
        values = read(stored, box)[0]
        scored = is_labeled(values, None if mask.holds_points else ignore_label)
        return whole_values(values, scored, mask.name).astype(np.int64), scored

    with workspace(1, _MEMORY) as work:
        pieces = None
        if not mask.holds_points:
            pieces = _pieces(lambda box: annotated(box)[0], axes, mask.name, background, work)

        def sides(box: Box) -> tuple[NDArray, NDArray, NDArray, NDArray]:
            values, scored = annotated(box)
            truth = values if pieces is None else pieces.read(box)[0]
            if mask.holds_points:  # Each is numbered by its place.
                places = np.add(np.nonzero(values), np.c_[list(starts(box))])
                truth = values.copy()
                truth[values > 0] = np.ravel_multi_index(places, axes.lattice) + 1
            return truth, np.asarray(read(found.numbers, box)[0]), scored, values

        most_wrong, by_place = -1, mask.holds_points or found.are_points
        value_of: dict[int, int] = {}
        sums: tuple[list[pd.DataFrame], list[pd.DataFrame]] = [], []
        for box in tiles(axes.lattice):
            truth, predicted, scored, values = sides(box)
            overlaps.add(truth, predicted, scored)
            if mask.kinds:
                present, firsts = np.unique(truth, return_index=True)
                value_of |= zip(present.tolist(), values.ravel()[firsts].tolist(), strict=True)
            for own, numbers in zip(sums, (truth, predicted) if by_place else (), strict=False):
                own.append(_place_sums(numbers, box))
            wrong = (scored & ((truth > 0) != (predicted > 0))).sum(axis=(1, 2))
            if wrong.max() > most_wrong:
                most_wrong = wrong.max()
                part = _around(box[0].start + int(wrong.argmax()), box, axes.lattice)
        truth, predicted, scored, _ = (each[0] for each in sides(part))
    shown = grey_dilation(truth, 3) if mask.holds_points else truth, predicted, scored
    near = _near(*sums, found) if by_place else None
    matches = overlaps.matches(near, by_overlap=mask.holds_points != found.are_points)
    true_kinds = {number: mask.kinds.get(value, "") for number, value in value_of.items()}
    return (
        ImageCounts(
            matches, by_place, *_count_kinds(matches, true_kinds, mask.kinds.values(), found)
        ),
        part,
        shown,
    )


def _place_sums(numbers: NDArray, box: Box) -> pd.DataFrame:
    places = pd.DataFrame(np.argwhere(numbers) + starts(box))
    return places.assign(size=1).groupby(numbers[numbers != 0].astype(np.int64)).sum()


def _near(true: list[pd.DataFrame], predicted: list[pd.DataFrame], found: Found) -> NDArray:
    """Return the pairs (2, n) of objects whose centers are near enough."""
    first, second = (pd.concat(each).groupby(level=0).sum() for each in (true, predicted))
    trees = [KDTree(s.values[:, :3] / s.values[:, 3:] * found.steps) for s in (first, second)]
    pairs = trees[0].sparse_distance_matrix(trees[1], found.within + 1e-9, output_type="ndarray")
    return np.array([first.index[pairs["i"]], second.index[pairs["j"]]], np.int64)


def _count_kinds(
    matches: Matches, true: dict[int, str], kinds: Collection[str], found: Found
) -> tuple[Any, NDArray]:
    """A true object without a kind is left out, and so is its match."""
    if found.kinds is None or len(found.kinds.names) < 2:
        return None, matches.pairs[:, :0]
    names, paired = np.array(found.kinds.names, object), matches.pairs.shape[1]
    spelled = {name.casefold(): name for name in names} | {name: name for name in names}
    given = [true.get(number, "") for number in np.append(matches.pairs[0], matches.missed)]
    ours = np.array([spelled.get(k, spelled.get(k.casefold(), k)) for k in given], object)
    if (stated := {k.casefold() for k in kinds} - {""}) and not stated & {*spelled}:
        warnings.warn(
            f"The labels' kinds are none of the model's ({listed(names)}), so kinds aren't scored. "
            "Name them alike.",
            stacklevel=2,
        )
        return None, matches.pairs[:, :0]
    theirs = names[found.kinds.codes[np.append(matches.pairs[1], matches.invented) - 1]]
    theirs[:paired][ours[:paired] == ""] = ""
    is_right = ours[:paired] == theirs[:paired]
    columns = {"true": ours, "predicted": theirs, "found": ours[:paired][is_right]}
    table = pd.DataFrame({key: pd.Series(each).value_counts() for key, each in columns.items()})
    return table.drop("", errors="ignore").fillna(0).astype(int), matches.pairs[:, ~is_right]


def _pieces(
    read: Callable[[Box], NDArray], axes: Axes, name: str, background: int | None, work: Workspace
) -> Any:
    """Number the mask's connected pieces if its own values are too few to be the objects'."""
    shape = axes.lattice
    values = np.unique(np.concatenate([pd.unique(read(box).ravel()) for box in tiles(shape)]))
    pieces = numbered(lambda box: label(read(box)), shape, (1, 1, 1), work, agreement=0)
    if not 0 < 2 * np.count_nonzero(values) <= pieces.n_objects:
        return None
    if background in values and np.count_nonzero(values) > 1:
        raise InputError(
            f"{name} seems to hold strokes, which can't tell how many objects there are. Give a "
            "mask that numbers all of an image's objects, or a point on each."
        )
    warnings.warn(
        f"{name} gives many objects one value, so each connected piece counts as one.", stacklevel=2
    )
    return pieces


def _around(z: int, tile: Box, shape: Shape) -> Box:
    """Return as much of a slice around the tile as a page shows without shrinking it."""
    sides = []
    for side, length in zip(tile[1:], shape[1:], strict=True):
        start = max(min((side.start + side.stop - LONGEST_SIDE) // 2, length - LONGEST_SIDE), 0)
        sides.append(slice(start, min(start + LONGEST_SIDE, length)))
    return slice(z, z + 1), *sides
