"""Small drawn charts and diagrams, tagged from a hierarchy of two levels."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from PIL.ImageDraw import ImageDraw

CONTENTS = {
    "train/images": "figures of one or two panels",
    "train.csv": "their file names and tags, such as chart/bar|diagram/network",
    "test/images": "other figures",
    "test.csv": "their file names and tags",
}
_SIZE = 96
_MARGIN = 10
_Color = tuple[int, ...]


def write(folder: Path, random: np.random.Generator) -> None:
    for part, numbers in (("train", range(1, 301)), ("test", range(301, 381))):
        rows = []
        for number in numbers:
            tags = random.choice(list(_PAINTERS), random.choice([1, 2], p=[0.7, 0.3]), False)
            name = f"{number:03}.png"
            panels = np.hstack([_panel(tag, random) for tag in tags])
            Image.fromarray(panels).save(folder / part / "images" / name)
            rows.append({"file": name, "tags": "|".join(sorted(tags))})
        pd.DataFrame(rows).to_csv(folder / f"{part}.csv", index=False)


def _panel(tag: str, random: np.random.Generator) -> np.ndarray:
    panel = Image.new("RGB", (_SIZE, _SIZE), "white")
    draw, near, far = ImageDraw(panel), _MARGIN // 2, _SIZE - _MARGIN // 2
    if tag.startswith("chart") and random.random() < 0.8:
        draw.line([(near, near), (near, far), (far, far)], "black")
    points = random.integers(_MARGIN, _SIZE - _MARGIN, (random.integers(6, 16), 2))
    _PAINTERS[tag](draw, points, tuple(random.integers(200, size=3).tolist()))
    return np.asarray(panel)


def _bars(draw: ImageDraw, points: np.ndarray, color: _Color) -> None:
    edges = np.linspace(_MARGIN, _SIZE - _MARGIN, len(points) + 1)
    for (left, right), top in zip(pairwise(edges), points[:, 1], strict=True):
        draw.rectangle((left, top, right - 3, _SIZE - _MARGIN // 2), color)


def _line(draw: ImageDraw, points: np.ndarray, color: _Color) -> None:
    draw.line(points[points[:, 0].argsort(kind="stable")].ravel().tolist(), color, width=2)


def _dots(draw: ImageDraw, points: np.ndarray, color: _Color) -> None:
    for point in points.tolist():
        draw.circle(point, 2, color)


def _network(draw: ImageDraw, points: np.ndarray, color: _Color) -> None:
    draw.line(points[:7].ravel().tolist(), "gray")
    for point in points[:7].tolist():
        draw.circle(point, 5, color)


def _flowchart(draw: ImageDraw, points: np.ndarray, color: _Color) -> None:
    steps = np.column_stack([points[:4, 0], np.linspace(_MARGIN, _SIZE - _MARGIN, 4)])
    draw.line(steps.ravel().tolist(), "gray")
    for x, y in steps.tolist():
        draw.rectangle((x - 9, y - 5, x + 9, y + 5), "white", color)


_PAINTERS = {
    "chart/bar": _bars,
    "chart/line": _line,
    "chart/scatter": _dots,
    "diagram/flowchart": _flowchart,
    "diagram/network": _network,
}
