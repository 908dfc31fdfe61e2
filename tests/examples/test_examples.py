"""Runs every example, after the commands that its docstring asks for."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

FOLDER = Path(__file__).parents[2] / "examples"
SCRIPTS = sorted(FOLDER.glob("*.py"))
# What must hold for the numbers that each script prints after a colon.
OUTCOMES = {
    "context": lambda alone, with_context: with_context > alone + 0.1,
    "own_context": lambda built_in, own: own > built_in + 0.1,
    "scribbles": lambda first, corrected: first != corrected == 24,
    "tagging": lambda micro_f1: micro_f1 > 0.9,
    "text_lines": lambda errors_alone, with_context: with_context < 0.8 * errors_alone,
}


@pytest.mark.slow
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_it_makes_its_point_and_saves_a_picture(script, vicinal, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    for command in re.findall(r"Run `vicinal (.+?)` first", script.read_text("utf-8")):
        vicinal.succeeds(*command.split())
    plt.close(runpy.run_path(str(script))["figure"])
    numbers = [float(number) for number in re.findall(r": ([\d.]+)", capsys.readouterr().out)]
    assert OUTCOMES[script.stem](*numbers), numbers
    assert plt.imread(f"{script.stem}.png")[..., :3].std() > 0.1


def test_the_gallery_lists_every_example():
    listed = re.findall(r"/(\w+\.py)\)", (FOLDER.parent / "docs/gallery.md").read_text("utf-8"))
    assert sorted(listed) == [script.name for script in SCRIPTS]
