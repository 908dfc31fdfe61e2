"""Images and volumes with dense masks or scribbles."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.metrics import jaccard_score

from benchmarks.datasets.facts import Facts
from benchmarks.datasets.image_files import Spacing, matched_files, read_image, read_mask, stem_of
from benchmarks.datasets.protocol import Kind, Metric, Trait, Trial

MEAN_IOU = Metric("mean IoU", higher_is_better=True)
UNSTROKED = 0
_EXCERPT_IMAGES = 3


@dataclass(frozen=True)
class LabeledImages:
    """What a pixel method is fitted on."""

    images: list[np.ndarray]
    masks: list[np.ndarray]
    ignore_label: int | None = None
    groups: list[str] | list[np.ndarray] | None = None
    spacing: Spacing = None

    def excerpt(self) -> Self:
        # Whole images, since a smaller size could leave the coarse scales' kernels cold.
        images, masks = self.images[:_EXCERPT_IMAGES], self.masks[:_EXCERPT_IMAGES]
        return replace(self, images=images, masks=masks, groups=None)


def mean_iou(
    truth: list[np.ndarray], predicted: list[np.ndarray], ignore_label: int | None = None
) -> float:
    """Pool each class's IoU over all pixels, then average over the classes in the truth."""
    actual = np.concatenate([mask.ravel() for mask in truth])
    guessed = np.concatenate([mask.ravel() for mask in predicted])
    if ignore_label is not None:
        actual, guessed = actual[actual != ignore_label], guessed[actual != ignore_label]
    return float(jaccard_score(actual, guessed, labels=np.unique(actual), average="macro"))


@dataclass(frozen=True)
class DenseSet:
    """``train|test/images`` and ``train|test/labels``, matched by stem."""

    name: str
    folder: Path
    facts: Facts
    kind: ClassVar[Kind] = "pixels"
    metric: ClassVar[Metric] = MEAN_IOU

    @staticmethod
    def recognizes(folder: Path) -> bool:
        splits, parts = ("train", "test"), ("images", "labels")
        return all((folder / split / part).is_dir() for split in splits for part in parts)

    @property
    def traits(self) -> set[Trait]:
        return _traits_of_masks(self.folder / "train" / "labels")

    def read(self, *, for_peer: bool) -> list[Trial]:
        standardize = for_peer and self.facts.standardize_for_peers
        training, test = (self._read_split(split, standardize) for split in ("train", "test"))
        return [Trial(training, test.images, test.masks, sum(mask.size for mask in test.masks))]

    def score(self, truth: list[np.ndarray], predicted: list[np.ndarray]) -> float:
        return mean_iou(truth, predicted, self.facts.ignore_label)

    def read_masks(self, split: str, folder: str) -> list[np.ndarray]:
        """Read other masks of a split's images, such as their ``parts``."""
        pairs = matched_files(self.folder / split / "images", self.folder / split / folder)
        return [read_mask(path) for _, path in pairs]

    def _read_split(self, split: str, standardize: bool) -> LabeledImages:
        pairs = matched_files(self.folder / split / "images", self.folder / split / "labels")
        image_paths, mask_paths = zip(*pairs, strict=True)
        images, spacings = zip(*map(read_image, image_paths), strict=True)
        return LabeledImages(
            images=[_standardized(image) if standardize else image for image in images],
            masks=[read_mask(path) for path in mask_paths],
            ignore_label=self.facts.ignore_label,
            groups=self._groups_of(image_paths),
            spacing=spacings[0],
        )

    def _groups_of(self, paths: tuple[Path, ...]) -> list[str] | None:
        if self.facts.group_file is None:
            return None
        table = pd.read_csv(self.folder / self.facts.group_file, dtype=str)
        group_by_stem = {stem_of(Path(row.file)): row.group for row in table.itertuples()}
        return [group_by_stem[stem_of(path)] for path in paths]


@dataclass(frozen=True)
class ScribbleSet:
    """``images``, ``strokes`` and ``truth``: each image is fitted and scored alone."""

    name: str
    folder: Path
    facts: Facts
    kind: ClassVar[Kind] = "pixels"
    metric: ClassVar[Metric] = MEAN_IOU
    _PARTS: ClassVar[tuple[str, ...]] = ("images", "strokes", "truth")

    @classmethod
    def recognizes(cls, folder: Path) -> bool:
        return all((folder / part).is_dir() for part in cls._PARTS)

    @property
    def traits(self) -> set[Trait]:
        return {"scribbles", *_traits_of_masks(self.folder / "strokes")}

    def read(self, *, for_peer: bool) -> list[Trial]:
        trials = []
        for image_path, *mask_paths in matched_files(*(self.folder / p for p in self._PARTS)):
            image, spacing = read_image(image_path)
            if for_peer and self.facts.standardize_for_peers:
                image = _standardized(image)
            strokes, truth = map(read_mask, mask_paths)
            training = LabeledImages([image], [strokes], UNSTROKED, spacing=spacing)
            trials.append(Trial(training, [image], [truth], truth.size))
        return trials

    def score(self, truth: list[np.ndarray], predicted: list[np.ndarray]) -> float:
        return mean_iou(truth, predicted, UNSTROKED)


def _traits_of_masks(folder: Path) -> set[Trait]:
    (first,) = matched_files(folder)[0]
    return {"volumes"} if read_mask(first).ndim > 2 else set()


def _standardized(image: np.ndarray) -> np.ndarray:
    values = image.astype(np.float32)
    return (values - values.mean()) / (values.std() or 1)
