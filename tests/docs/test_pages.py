"""Follows the manual's pages word for word, in an empty folder.

A page's `sh` and `python` blocks run in order. What stands after one is checked against it:

- a `text` block's lines must have been printed, in order, with … for anything;
- "`Name` is above 0.8", or below, must hold for the last number printed after that name;
- a `file.suffix` or `folder/file.suffix` in the prose must exist.
"""

import io
import re
import shlex
from contextlib import redirect_stdout
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "docs/pitfalls.md", *sorted(ROOT.glob("docs/how-to/*.md"))]
SKIPPED = ("pip install ", "make ")
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
CLAIM = re.compile(r"`([^`]+)`\s+is\s+(above|below)\s+(\d+\.\d+)")
FILE = re.compile(r"`([\w/]+\.(?:csv|gpkg|html|png|tif|vicinal))`")


def run_commands(block, vicinal):
    printed = ""
    for line in block.replace("\\\n", "").splitlines():
        if line and not line.startswith(SKIPPED):
            program, *arguments = shlex.split(line, comments=True)
            assert program == "vicinal", f"Only vicinal's commands can be followed: {line}"
            printed += vicinal.succeeds(*arguments)
            for output in re.findall(r" (?:-o|--report|--probabilities) (\S+)", line):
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
    text = page.read_text("utf-8")
    assert CLAIM.search(text), "The page should say what score to expect."
    follow(text, vicinal)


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
        "```bash\nvicinal --version\n```",
    ],
)
def test_a_page_that_has_drifted_fails(drift, vicinal):
    page = "```python\nprint('Score 0.5')\n```\n`Score` is above 0.4.\n"
    follow(page, vicinal)
    with pytest.raises(AssertionError):
        follow(page + drift, vicinal)
