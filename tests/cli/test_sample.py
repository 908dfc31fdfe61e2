from pathlib import Path
from typing import get_args

import pytest

from vicinal.cli import Name


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("name", get_args(Name))
def test_it_says_what_it_wrote(vicinal, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    lines = vicinal.succeeds("sample", name).splitlines()[1:]
    files = [name / path for path in contents(Path(name))]
    named = {Path(line.split()[0]) for line in lines}
    assert named == {file if file in named else file.parent for file in files}
    assert named


def test_it_is_the_same_every_time_and_joins_other_files(vicinal, tmp_path):
    vicinal.succeeds("sample", "sensors", "-o", tmp_path / "new" / "folder")
    (tmp_path / "notes.txt").write_text("mine")
    vicinal.succeeds("sample", "sensors", "-o", tmp_path)
    assert contents(tmp_path / "new" / "folder").items() < contents(tmp_path).items()
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(("name", "taken"), [("sensors", "train.csv"), ("cells", "train/my.tif")])
def test_it_replaces_nothing(vicinal, tmp_path, name, taken):
    (tmp_path / taken).parent.mkdir(exist_ok=True)
    (tmp_path / taken).write_bytes(b"mine")
    assert "already exists" in vicinal.refuses("sample", name, "-o", tmp_path)
    assert contents(tmp_path) == {Path(taken): b"mine"}


def test_a_failure_leaves_nothing(vicinal, tmp_path, monkeypatch):
    def write_half(table, path, **_):
        path.write_text("person")
        raise OSError("No space left on device")

    monkeypatch.setattr("pandas.DataFrame.to_csv", write_half)
    assert "No space" in vicinal.refuses("sample", "sensors", "-o", tmp_path / "new")
    assert not list(tmp_path.iterdir())


def test_an_unknown_name_is_answered_with_the_known_ones(vicinal):
    assert "sensors" in vicinal.refuses("sample", "birds")
