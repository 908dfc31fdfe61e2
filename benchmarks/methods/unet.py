"""A small U-Net, trained from scratch for a fixed number of steps."""

from itertools import product
from typing import Any, Self

import numpy as np
import torch
from sklearn.preprocessing import StandardScaler

from benchmarks.datasets.pixels import LabeledImages
from benchmarks.methods.unet_layers import STRIDE, UNetLayers

_WIDTH = 12
_CROP = 160  # In smaller ones, the deepest level sees mostly padding, unlike in a whole image.
_BATCH = 4
_PASSES = 300  # at most, over the labeled pixels
_PEAK_RATE = 5e-3
_WARM_UP_SHARE = 0.15
_UNLABELED = -1
# A large image is faster in overlapping tiles than whole.
_TILE = 512
_MARGIN = 32


class UNet:
    """Adam and cross-entropy on random crops, half of them mirrored left to right."""

    def __init__(self, jobs: int, steps: int = 1000, seed: int = 0) -> None:
        self._jobs, self._steps, self._seed = jobs, steps, seed

    def fit(self, training: LabeledImages) -> Self:
        torch.set_num_threads(self._jobs)
        torch.manual_seed(self._seed)
        values = np.unique(np.concatenate([np.unique(mask) for mask in training.masks]))
        self._classes = values[values != training.ignore_label]
        scaler = StandardScaler()
        for image in map(np.atleast_3d, training.images):
            scaler.partial_fit(image.reshape(-1, image.shape[-1]))
        self._mean, self._scale = np.float32([scaler.mean_, scaler.scale_])

        self._layers = UNetLayers(len(self._mean), len(self._classes), _WIDTH)
        self._layers.to(memory_format=torch.channels_last)
        codes = [
            np.where(mask == training.ignore_label, _UNLABELED, self._classes.searchsorted(mask))
            for mask in training.masks
        ]
        self._train([self._standardized(image) for image in training.images], codes)
        self._layers.freeze()
        return self

    def predict(self, images: list[np.ndarray]) -> list[np.ndarray]:
        torch.set_num_threads(self._jobs)
        return [self._predict_image(image) for image in images]

    def details(self) -> dict[str, Any]:
        return {"steps": self._steps}

    def _train(self, images: list[np.ndarray], codes: list[np.ndarray]) -> None:
        rng = np.random.default_rng(self._seed)
        optimizer = torch.optim.Adam(self._layers.parameters(), fused=True)
        loss = torch.nn.CrossEntropyLoss(ignore_index=_UNLABELED)
        passes = _PASSES * sum(each.size for each in codes) // (_BATCH * _CROP**2)
        self._steps = min(self._steps, max(passes, 200))
        for progress in np.arange(self._steps) / self._steps:
            chosen = rng.integers(len(images), size=_BATCH)
            crops = [_random_crop(images[index], codes[index], rng) for index in chosen]
            inputs, targets = map(np.stack, zip(*crops, strict=True))
            if (targets == _UNLABELED).all():
                continue
            optimizer.param_groups[0]["lr"] = _one_cycle_rate(progress)
            optimizer.zero_grad()
            loss(self._layers(_as_tensor(inputs)), torch.from_numpy(targets)).backward()
            optimizer.step()

    def _predict_image(self, image: np.ndarray) -> np.ndarray:
        labels = np.empty(image.shape[:2], self._classes.dtype)
        for corner in product(*(range(0, length, _TILE) for length in labels.shape)):
            core = tuple(slice(start, start + _TILE) for start in corner)
            window = tuple(
                slice(max(part.start - _MARGIN, 0), part.stop + _MARGIN) for part in core
            )
            down, right = (min(start, _MARGIN) for start in corner)
            labels[core] = self._predict_tile(image[window])[down:, right:][:_TILE, :_TILE]
        return labels

    @torch.no_grad()
    def _predict_tile(self, image: np.ndarray) -> np.ndarray:
        height, width = image.shape[:2]
        padding = ((0, -height % STRIDE), (0, -width % STRIDE), (0, 0))
        scores = self._layers(_as_tensor(np.pad(self._standardized(image), padding)[None]))
        return self._classes[scores[0, :, :height, :width].max(dim=0).indices.numpy()]

    def _standardized(self, image: np.ndarray) -> np.ndarray:
        return (np.atleast_3d(image).astype(np.float32) - self._mean) / self._scale


def _one_cycle_rate(progress: float) -> float:
    return _PEAK_RATE * float(np.interp(progress, (0, _WARM_UP_SHARE, 1), (0.04, 1, 0)))


def _random_crop(
    image: np.ndarray, codes: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    corner = [rng.integers(max(length - _CROP, 0) + 1) for length in codes.shape]
    window = tuple(slice(start, start + _CROP) for start in corner)
    image, codes = image[window], codes[window]
    if rng.random() < 0.5:
        image, codes = image[:, ::-1], codes[:, ::-1]
    padding = [(0, _CROP - length) for length in codes.shape]
    return np.pad(image, [*padding, (0, 0)]), np.pad(codes, padding, constant_values=_UNLABELED)


def _as_tensor(batch: np.ndarray) -> torch.Tensor:
    """View a batch of images in PyTorch's axis order; in memory, channels stay last."""
    return torch.from_numpy(batch).permute(0, 3, 1, 2)
