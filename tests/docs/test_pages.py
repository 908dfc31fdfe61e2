"""Follows the manual's pages word for word, in an empty folder.

A page's `sh` and `python` blocks run in order. What stands after one is checked against it:

- a `text` block's lines must have been printed, in order, with … for anything;
- "`Name` is above 0.8", or below, must hold for the last number printed after that name;
- a `file.suffix` or `folder/file.suffix` in the prose must exist.

test_install.py runs the lines that install Vicinal, and tests/napari the one that starts napari.
"""

import io
import os
import re
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack, redirect_stdout
from importlib.metadata import metadata
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
    if "```" in page.read_text("utf-8") and page.stem not in ("install", "napari")
]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
CLAIM = re.compile(r"`([^`]+)`\s+is\s+(above|below)\s+(\d+\.\d+)")
FILE = re.compile(r"`([\w/-]+\.(?:csv|gpkg|html|png|tif|vicinal))`")


def run_commands(block, vicinal):
    with socket.create_server(("127.0.0.1", 0)) as free:
        block = block.replace("8786", str(free.getsockname()[1]))  # Dask's, which may be taken
    with ExitStack() as background:
        lines = filter(None, block.replace("\\\n", "").splitlines())
        return "".join(run_command(line, vicinal, background) for line in lines)


def run_command(line, vicinal, background):
    program, *arguments = shlex.split(line, comments=True)
    if program == "make" and arguments in (["demo"], ["test"]):  # .ci/run runs both.
        return vicinal.succeeds("demo") if arguments == ["demo"] else ""
    if extra := re.match(r'pip install "\.\[(\w+)]"', line):
        assert extra[1] in metadata("vicinal").get_all("Provides-Extra")
        if extra[1] == "deep":
            pytest.importorskip("transformers")
        return ""
    assert program in ("vicinal", "dask"), f"This can't be followed: {line}"
    if arguments[-1] == "&":
        server = subprocess.Popen([Path(sys.executable).with_name(program), *arguments[:-1]])
        background.enter_context(server)
        background.callback(server.terminate)
        return ""
    if {"<", ">"} & set(arguments):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        subprocess.run(line, shell=True, check=True, env=os.environ | {"PATH": path})
        return ""
    printed = vicinal.succeeds(*arguments)
    for output in re.findall(r" (?:-o|--report|--probabilities|--measure|--summary) (\S+)", line):
        assert Path(output).exists(), line
    return printed


def run_python(block, namespace):
    with redirect_stdout(io.StringIO()) as printed:
        exec(block, namespace)
    return printed.getvalue()


def check_excerpt(block, printed):
    remaining = (" ".join(line.split()) for line in printed.splitlines())
    for line in filter(None, block.splitlines()):
        pattern = ".+".join(map(re.escape, " ".join(line.split()).split("…")))
        assert any(re.fullmatch(pattern, other) for other in remaining), f"{line}\n{printed}"


def check_prose(prose, printed):
    for name, side, bound in CLAIM.findall(prose):
        numbers = re.findall(rf"{re.escape(name)} +(\d+\.\d+)", printed)
        assert numbers, f"No {name} in:\n{printed}"
        score = float(numbers[-1])
        assert score > float(bound) if side == "above" else score < float(bound), (name, score)
    for file in FILE.findall(prose):
        assert Path(file).is_file(), file


def follow(text, vicinal):
    _, *pieces = FENCE.split(text)
    printed, namespace = "", {}
    for language, block, prose in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        if language == "sh":
            printed = run_commands(block, vicinal)
        elif language == "python":
            printed = run_python(block, namespace)
        else:
            assert language == "text", f"A block of {language!r} would go unchecked."
            check_excerpt(block, printed)
        check_prose(prose, printed)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_does_what_it_says(page, vicinal):
    follow(page.read_text("utf-8"), vicinal)


@pytest.mark.parametrize(
    "drift",
    [
        "`Score` is above 0.6",
        "`Score` is below 0.4",
        "`Accuracy` is above 0.1",
        "Open `labels/a.tif`.",
        "```text\nScore … of 2\n```",
        "```sh\nvicinal train\n```",
        "```sh\nls\n```",
        '```sh\npip install ".[maps]"\n```',
        '```sh\npip install "vicinal[geo]"\n```',
        "```bash\nvicinal --version\n```",
    ],
)
def test_a_page_that_has_drifted_fails(drift, vicinal):
    page = "```python\nprint('Score 0.5')\n```\n`Score` is above 0.4.\n"
    follow(page, vicinal)
    with pytest.raises(AssertionError):
        follow(page + drift, vicinal)
