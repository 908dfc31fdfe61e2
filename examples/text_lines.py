"""Label the lines of raw text: code, docstring or comment, in Python's own source files.

The labeler sees only each line's layout, and knows nothing of Python. A line of a docstring can
look like anything, so its neighbors have to tell. The picture is saved as text_lines.png.
"""

import ast
import sysconfig
import tokenize
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from vicinal import SequenceLabeler

COLORS = {"code": "#d0d4da", "docstring": "#0072b2", "comment": "#e69f00"}


def labeled_lines(path: Path) -> pd.DataFrame:
    """Return a file's lines, with the labels that Python's own parser gives them."""
    with tokenize.open(path) as file:
        lines = file.readlines()
    labels = ["code"] * len(lines)
    for token in tokenize.generate_tokens(iter(lines).__next__):
        if token.type == tokenize.COMMENT and token.line.lstrip().startswith("#"):
            labels[token.start[0] - 1] = "comment"
    for node in ast.walk(ast.parse("".join(lines))):
        match node:
            case ast.Expr(ast.Constant(str()), lineno=first, end_lineno=last):
                labels[first - 1 : last] = ["docstring"] * (last - first + 1)
    return pd.DataFrame({"file": path.name, "line": lines, "label": labels})


library = Path(sysconfig.get_path("stdlib"))
paths = [path for path in sorted(library.glob("[a-z]*.py")) if 10e3 < path.stat().st_size < 20e3]
train = pd.concat(map(labeled_lines, paths[0::2]), ignore_index=True)
test = pd.concat(map(labeled_lines, paths[1::2]), ignore_index=True)
print(f"Learning from {len(train):,} lines, and testing on {len(test):,} lines of other files.")

settings = {"sequence": "file", "text": "line", "folds": 3}  # fewer folds than usual, for speed
models = {
    "each line alone": SequenceLabeler(stages=1, neighbors=0, **settings),
    "with context": SequenceLabeler(stages=2, neighbors=2, **settings),
}
for name, model in models.items():
    model.fit(train[["file", "line"]], train["label"])
    test[name] = model.predict(test[["file", "line"]])
    print(f"{name}: {(test[name] != test['label']).mean():.1%} of lines wrong")

figure, panels = plt.subplots(4, figsize=(10, 6), layout="constrained")
for panel, (file, rows) in zip(panels, test.groupby("file"), strict=False):
    ribbons = rows[["label", *models]].map(list(COLORS).index).T
    colors = ListedColormap(list(COLORS.values()))
    panel.imshow(ribbons, colors, vmin=0, vmax=2, aspect="auto", interpolation="nearest")
    panel.hlines([0.5, 1.5], *panel.get_xlim(), color="white", linewidth=3)
    panel.set_yticks(range(3), ["truth", *models])
    panel.set_title(file, loc="left")
panels[-1].set_xlabel("line")
patches = [Patch(color=color, label=label) for label, color in COLORS.items()]
figure.legend(handles=patches, loc="outside upper right", ncols=3, frameon=False)
figure.savefig("text_lines.png", dpi=150)
print("Saved text_lines.png")
