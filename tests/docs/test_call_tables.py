"""The calls that CONTRIBUTING.md lists are those of a real run."""

import inspect
import re
from pathlib import Path

import tifffile

import vicinal as package
from vicinal.learners.forest import Forest

SOURCE = Path(package.__file__).parent


def listed(command):
    page = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text(encoding="utf-8")
    section = page.split(f"### `{command}`")[1].split("\n#")[0]
    return re.findall(r"^\| `(\S+)` \| `(\S+)`", section, re.MULTILINE)


def record_callers(monkeypatch, name):
    """Collect our frames between the command's function and each call of a `Forest`'s method."""
    ways, method = [], getattr(Forest, name)

    def recorded(*arguments, **options):
        codes = [each.frame.f_code for each in reversed(inspect.stack(0))]
        ours = [
            (code.co_qualname.replace("<locals>.", ""), path.relative_to(SOURCE).as_posix())
            for code in codes
            if (path := Path(code.co_filename)).is_relative_to(SOURCE)
        ]
        ways.append(ours[3:])  # after main, the wrapper of the options, and the command itself
        return method(*arguments, **options)

    monkeypatch.setattr(Forest, name, recorded)
    return ways


def test_the_ways_to_the_trees_are_as_listed_and_short(vicinal, blobs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, array in zip(["image.tif", "mask.tif"], blobs(), strict=True):
        tifffile.imwrite(name, array)
    fitting, predicting = listed("vicinal fit pixels"), listed("vicinal predict")
    assert max(len(fitting), len(predicting)) <= 12

    ways = record_callers(monkeypatch, "of")
    vicinal.succeeds(
        "fit", "pixels", "image.tif", "mask.tif", "-o", "m", "--set", "stages=2", "--jobs", 1
    )
    assert fitting in [way[: len(fitting)] for way in ways]

    ways = record_callers(monkeypatch, "probabilities")
    vicinal.succeeds("predict", "m", "image.tif", "-o", "labels.tif", "--jobs", 1)
    assert ways[0] == predicting
    assert max(map(len, ways)) <= 12
