"""Tag drawn figures from a hierarchy, and show the first answers, right or wrong.

Run `vicinal sample figures` first. The picture is saved as tagging.png.
"""

import matplotlib.pyplot as plt
import pandas as pd
from skimage.io import imread

from vicinal import Tagger


def read(part: str) -> tuple[list, list[set[str]]]:
    """Return the images that a table names, and each one's set of tags."""
    table = pd.read_csv(f"figures/{part}.csv")
    images = [imread(f"figures/{part}/images/{name}") for name in table["file"]]
    return images, [set(tags.split("|")) for tags in table["tags"]]


model = Tagger().fit(*read("train"))
images, truths = read("test")
print(f"On other figures: {model.score(images, truths):.2f} micro-F1")

figure, panels = plt.subplots(3, 5, figsize=(11, 7), layout="constrained")
answers = zip(images, truths, model.predict(images), strict=True)
for panel, (image, truth, tags) in zip(panels.flat, answers, strict=False):
    panel.imshow(image)
    panel.set(title="\n".join(sorted(tags)), xticks=[], yticks=[])
    if tags != truth:
        panel.set_xlabel("\n".join(["should be", *sorted(truth)]), color="firebrick")
figure.savefig("tagging.png", dpi=100, bbox_inches="tight")
print("Saved tagging.png")
