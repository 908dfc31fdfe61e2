"""Draws the pictures of the README and the gallery. Its argument is the folder of the nuclei."""

import re
import runpy
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from scipy.ndimage import binary_dilation
from skimage.io import imread
from skimage.segmentation import find_boundaries

from vicinal import ObjectLabeler
from vicinal.cli import app
from vicinal.practice.images import draw_strokes

ROOT = Path(__file__).parents[1].resolve()
PICTURES = ROOT / "docs/pictures"
PAINTED, SHOWN = 4, 0  # how many training images get strokes; which test image is labeled
COLUMNS = {"object": "Nucleus", "size": "Pixels", "circularity": "Round", "mean_1": "Bright"}


def nuclei(folder: Path) -> Figure:
    random = np.random.default_rng(0)
    paths = sorted((folder / "train/images").iterdir())[:PAINTED]
    images = [imread(path) for path in paths]
    masks = (imread(next((folder / "train/labels").glob(f"{path.stem}.*"))) for path in paths)
    strokes = [strokes_on(mask > 0, random) for mask in masks]
    new = imread(sorted((folder / "test/images").iterdir())[SHOWN])
    model = ObjectLabeler(background=1).fit(images, strokes)
    table, numbers = model.measure(new), model.predict(new)

    figure = Figure((10.5, 3.7), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    show(left, images[0], strokes[0], "Paint a few strokes")
    show(middle, new, 2 * find_boundaries(numbers, mode="inner"), "Label other images")
    tabulate(right, table)
    return figure


def strokes_on(is_nucleus: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """As the manual advises, some of the background's strokes run close to the nuclei."""
    zones = np.select([is_nucleus, binary_dilation(is_nucleus, iterations=5)], [2, 3], 1)
    strokes = draw_strokes(zones.astype(np.uint8), random)
    return np.where(strokes == 3, 1, strokes)


def show(axes: Axes, image: np.ndarray, marks: np.ndarray, title: str) -> None:
    axes.imshow(image, cmap="gray")
    colors = ListedColormap(["none", "#56b4e9", "#ffb000"])
    axes.imshow(marks, cmap=colors, vmin=0, vmax=2, interpolation="nearest")
    axes.set_title(title, fontsize=15)
    axes.set_axis_off()


def tabulate(axes: Axes, table: pd.DataFrame) -> None:
    cells = table[list(COLUMNS)].head(7).round(2).astype(str).to_numpy()
    drawn = axes.table(cells, colLabels=[*COLUMNS.values()], bbox=(0, 0, 1, 1), edges="horizontal")
    drawn.auto_set_font_size(False)
    drawn.set_fontsize(13)
    axes.set_title("Measure each nucleus", fontsize=15)
    axes.set_axis_off()


if __name__ == "__main__":
    nuclei(Path(sys.argv[1])).savefig(PICTURES / "nuclei.png", dpi=110)
    for script in (ROOT / "examples").glob("*.py"):
        with TemporaryDirectory() as folder, chdir(folder):
            for name in re.findall(r"`vicinal sample (\w+)`", script.read_text("utf-8")):
                app(["sample", name], standalone_mode=False)
            figure = runpy.run_path(str(script))["figure"]
            figure.savefig(PICTURES / f"{script.stem}.png", dpi=90)
