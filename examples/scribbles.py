"""Paint, look and correct: find coins in a photograph from a few strokes.

The picture is saved as scribbles.png.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data
from skimage.color import label2rgb
from skimage.draw import line
from skimage.measure import label
from skimage.morphology import dilation, disk

from vicinal import PixelLabeler

TABLE, COIN = 1, 2
# Each stroke is a class, and the row and column of its two ends.
ROUNDS = {
    "Two strokes": [(TABLE, 230, 20, 230, 140), (COIN, 266, 28, 266, 64)],
    "Five more, where it was wrong": [
        (TABLE, 8, 5, 8, 200),
        (TABLE, 20, 72, 160, 72),
        (TABLE, 88, 180, 88, 370),
        (COIN, 125, 30, 125, 60),
        (COIN, 44, 312, 44, 358),
    ],
}

image = data.coins()
strokes = np.zeros(image.shape, np.uint8)
model = PixelLabeler(ignore_label=0)  # Fitting it again reuses the image's features.

figure, rows = plt.subplots(2, 3, figsize=(10, 5.8), layout="constrained")
for panels, (title, new_strokes) in zip(rows, ROUNDS.items(), strict=True):
    for value, *ends in new_strokes:
        strokes[line(*ends)] = value
    painted = dilation(strokes, disk(2))
    model.fit(image, painted)
    is_coin = model.predict(image) == COIN
    uncertainty = 1 - model.predict_proba(image).max(axis=-1)
    areas = np.bincount(label(is_coin).ravel())[1:]
    print(f"{title}: {(areas > 500).sum()} coins")

    panels[0].imshow(label2rgb(painted, image, ["deepskyblue", "orange"], 0.7, bg_color=None))
    panels[1].imshow(label2rgb(is_coin, image, ["orange"], 0.5, bg_color=None))
    panels[2].imshow(uncertainty, "magma", vmin=0, vmax=0.5)
    for panel, name in zip(panels, (title, "Coins", "Uncertainty"), strict=True):
        panel.set(title=name, xticks=[], yticks=[])
figure.savefig("scribbles.png", dpi=100)
print("Saved scribbles.png")
