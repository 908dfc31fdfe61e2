"""Draw what a second stage sees of one pixel's surroundings, in the demo's texture mosaics.

Run `vicinal sample mosaics` first. The picture is saved as context.png.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.patches import Patch, Rectangle
from scipy.ndimage import distance_transform_edt
from skimage.io import imread_collection

from vicinal import PixelLabeler
from vicinal.context import MultiScale
from vicinal.features import FilterBank

COLORS = {"brick": "#d55e00", "grass": "#009e73", "gravel": "#56b4e9"}
STEPS = (1, 2, 4, 8)
ZOOM = 14  # how many pixels the lower panels show each way

images, masks, new_images, new_masks = (
    list(imread_collection(f"mosaics/{part}/{kind}/*.png"))
    for part in ("train", "test")
    for kind in ("images", "masks")
)
settings = {
    "features": FilterBank(sigmas=(0.5, 1, 2), texture=False, oriented=False, displaced=False),
    "context": MultiScale(scales=len(STEPS)),
    "folds": 3,
    "max_samples": 10_000,
}
alone = PixelLabeler(stages=1, **settings).fit(images, masks)
stacked = PixelLabeler(stages=2, **settings).fit(images, masks)
print(f"Without context: {alone.score(new_images, new_masks):.2f} mean IoU")
print(f"With context: {stacked.score(new_images, new_masks):.2f} mean IoU")

# Follow a mistake that context corrects, deep inside its region.
image, truth = new_images[0], new_masks[0]
first, second = alone.predict(image), stacked.predict(image)
is_corrected = (first != truth) & (second == truth)
depth = distance_transform_edt(np.pad(second == truth, 1))[1:-1, 1:-1]
y, x = np.unravel_index(np.argmax(is_corrected * depth), truth.shape)
name, mistaken = list(COLORS)[truth[y, x]], list(COLORS)[first[y, x]]
likelihood = alone.predict_proba(image)[..., [truth[y, x]]]
blurs = MultiScale(scales=len(STEPS), radius=0).transform(likelihood)

figure = plt.figure(figsize=(9, 5.5), layout="constrained")
upper, lower = figure.subfigures(2)
bare = {"xticks": [], "yticks": []}
panels = upper.subplots(1, 4, subplot_kw=bare)
panels[0].imshow(image, "gray")
for panel, labels in zip(panels[1:], (first, second, truth), strict=True):
    panel.imshow(labels, ListedColormap(list(COLORS.values())), vmin=0, vmax=2)
titles = ("Image", f"Stage 1 says {mistaken}", f"Stage 2 says {name}", "Truth")
for panel, title in zip(panels, titles, strict=True):
    panel.add_patch(Rectangle((x - ZOOM, y - ZOOM), 2 * ZOOM, 2 * ZOOM, fill=False, color="white"))
    panel.plot(x, y, "o", color="yellow", fillstyle="none", markersize=17, markeredgewidth=2)
    panel.set_title(title)
keys = [Patch(color=color, label=label) for label, color in COLORS.items()]
upper.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)

lower.suptitle(f"What stage 2 reads in the square: stage 1's map of {name}, at nine dots a scale")
shades = LinearSegmentedColormap.from_list(name, ["white", COLORS[name]])
panels = lower.subplots(1, len(STEPS), subplot_kw=bare)
for panel, step, blur in zip(panels, STEPS, np.moveaxis(blurs, -1, 0), strict=True):
    shown = panel.imshow(blur, shades, vmin=0, vmax=1)
    down, across = step * np.mgrid[-1:2, -1:2].reshape(2, -1)
    panel.plot(x + across, y + down, "o", color="black", markersize=3)
    panel.set(xlim=(x - ZOOM, x + ZOOM), ylim=(y + ZOOM, y - ZOOM), xlabel=f"step {step}")
panels[0].set_xlabel("step 1: sharp and near")
panels[-1].set_xlabel(f"step {STEPS[-1]}: blurred and far")
lower.colorbar(shown, ax=panels, label=f"likelihood of {name}", shrink=0.7)
figure.savefig("context.png", dpi=100, bbox_inches="tight")
print("Saved context.png")
