import shutil
from pathlib import Path

import pandas as pd
import pytest

from vicinal.io.tables.csv import read_table

# Only indentation tells code from prose, and only blanks are gaps.
LINES = ["x = 1", "    x = 1", "", "    x = 1", "x = 1", "x = 1", "", "-- a, b"]
ZONES = ["prose", "code", "gap", "code", "prose", "prose", "gap", "end"]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, vicinal):
    folder = tmp_path_factory.mktemp("text")
    table = pd.DataFrame({"body": LINES * 40, "zone": ZONES * 40})
    table = table.assign(sequence=table.index // 32, time=table.index / 100)
    (folder / "t.csv").write_text(table.to_csv(index=False, lineterminator="\n") + ",,,\n")
    printed = vicinal.succeeds(
        *("fit", "sequences", folder / "t.csv", "-o", folder / "model", "--label", "zone"),
        *("--text", "Body", "--order", "time", "--set", "stages=1", "--set", "neighbors=0"),
    )
    return folder, printed


@pytest.fixture(autouse=True)
def in_a_copy(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(fitted[0], tmp_path / "copy"))


def test_indentation_reaches_the_model(fitted, vicinal):
    assert "lines of text from body" in fitted[1]
    assert "lines of text from body" in vicinal.succeeds("info", "model")
    assert vicinal.reports("evaluate", "model", "t.csv")["score"] == 1


@pytest.mark.parametrize(
    ("source", "output", "written"), [("new/a.txt", "a.csv", "a.csv"), ("new", "out", "out/a.csv")]
)
def test_plain_text_becomes_a_table_of_lines(vicinal, source, output, written):
    Path("new").mkdir()
    Path("new/a.txt").write_text("\n".join(LINES) + "\n", "utf-8-sig", newline="\r\n")
    vicinal.succeeds("predict", "model", source, "-o", output)
    table = read_table(Path(written), holds_lines=True)
    assert table.cells.to_dict("list") == {"line": LINES, "predicted": ZONES}


@pytest.mark.parametrize(("content", "message"), [(b"", "is empty"), (b"gr\xe8s", "not UTF-8")])
def test_unreadable_text_is_named(vicinal, content, message):
    Path("a.txt").write_bytes(content)
    printed = vicinal.refuses("predict", "model", "a.txt", "-o", "a.csv")
    assert printed.startswith("Error: a.txt")
    assert message in printed
