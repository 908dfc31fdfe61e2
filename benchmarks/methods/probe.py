"""Logistic regression on a pretrained transformer's tokens, with nothing of Vicinal's."""

from typing import Any, Self

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from torch.nn.functional import adaptive_avg_pool2d, interpolate, layer_norm
from transformers import AutoModel

from benchmarks.datasets.pixels import LabeledImages
from benchmarks.datasets.tags import Items
from benchmarks.methods.tag_peers import TagSvc

_NAME, _PATCH = "facebook/dinov2-with-registers-small", 14
_MEAN, _SPREAD = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
_MOST_TOKENS, _TAG_GRID = 40_000, (12, 12)
_WINDOW = 259  # Enlarged, the size that the backbone was trained on. It does far worse on more.


class _Backbone:
    def __init__(self, jobs: int) -> None:
        torch.set_num_threads(jobs)
        self._model = AutoModel.from_pretrained(_NAME).eval()

    @torch.no_grad()
    def __call__(self, image: np.ndarray, grid: tuple[int, ...]) -> Any:
        rgb = np.atleast_3d(image)[..., :3] / np.float32(max(image.max(), 255))
        values = torch.tensor((rgb - _MEAN) / _SPREAD).permute(2, 0, 1)[None].float()
        values = interpolate(values, [_PATCH * each for each in grid], mode="bicubic")
        with torch.autocast("cpu", enabled=torch.cpu.get_capabilities().get("avx512_bf16", False)):
            return self._model(values, output_hidden_states=True)


class PixelProbe:
    """The image enlarged twice, its last and sixth layer, and each token's class shares.

    A class is weighted by its share of the labels to the power of minus ``balance``.
    """

    def __init__(self, jobs: int, C: float, balance: float) -> None:
        self._backbone, self._balance = _Backbone(jobs), balance
        self._linear = LogisticRegression(C=C, max_iter=400)

    def fit(self, training: LabeledImages) -> Self:
        values = np.unique(np.concatenate([np.unique(mask) for mask in training.masks]))
        self._classes, rows, shares = values[values != training.ignore_label], [], []
        for image, mask in zip(training.images, training.masks, strict=True):
            tokens, grid = self._tokens(image)
            hot = torch.tensor(mask == self._classes[:, None, None]).float()
            rows.append(tokens)
            shares.append(adaptive_avg_pool2d(hot, grid).flatten(1).T.numpy())
        weights = np.vstack(shares)
        labeled = np.flatnonzero(weights.any(axis=1))
        kept = np.random.default_rng(0).permutation(labeled)[:_MOST_TOKENS]
        token, code = np.nonzero(weights[kept])
        favor = (weights.sum() / weights.sum(axis=0)) ** self._balance
        self._linear.fit(np.vstack(rows)[kept[token]], code, (weights * favor)[kept[token], code])
        return self

    def predict(self, images: list[np.ndarray]) -> list[np.ndarray]:
        return [self._labels(image) for image in images]

    def _labels(self, image: np.ndarray) -> np.ndarray:
        tokens, grid = self._tokens(image)
        odds = torch.tensor(self._linear.predict_log_proba(tokens).T.reshape(1, -1, *grid))
        best = interpolate(odds.clamp(-50), image.shape[:2], mode="bilinear")[0].argmax(dim=0)
        return self._classes[self._linear.classes_[best.numpy()]]

    def _tokens(self, image: np.ndarray) -> tuple[np.ndarray, tuple[int, ...]]:
        down, across = (-(-side // _WINDOW) for side in image.shape[:2])
        grid = tuple(
            -(-2 * side // (count * _PATCH))
            for side, count in zip(image.shape, (down, across), strict=False)
        )
        rows = (np.array_split(row, across, axis=1) for row in np.array_split(image, down))
        tokens = np.vstack([np.hstack([self._seen(each, grid) for each in row]) for row in rows])
        return tokens.reshape(-1, tokens.shape[2]), tokens.shape[:2]

    def _seen(self, image: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
        found = self._backbone(image, grid)
        middle = layer_norm(found.hidden_states[6], found.hidden_states[6].shape[-1:])
        both = torch.cat([found.last_hidden_state, middle], dim=2)
        return both[0, -grid[0] * grid[1] :].numpy().reshape(*grid, -1)


class TagProbe(TagSvc):
    """The class token and the mean token of 168 pixels."""

    def __init__(self, jobs: int) -> None:
        super().__init__(jobs, C=1)
        self._backbone = _Backbone(jobs)
        self._classifier = OneVsRestClassifier(LogisticRegression(C=0.05, max_iter=500))

    def _features(self, items: Items) -> np.ndarray:
        found = (self._backbone(image, _TAG_GRID).last_hidden_state[0].numpy() for image in items)
        return np.array([np.append(each[0], each[-np.prod(_TAG_GRID) :].mean(0)) for each in found])
